/* Turns a request's line into a call of its op's handler. Event loop. */
#pragma once

#include "daemon/server/call.h"

/* Finds the op, checks the client's right to it, and reads its fields. It empties `request`. */
bool dispatch_parse(call *self, json_t *request, bool is_first_in_line);

/* `on_progress` is called on the event loop whenever the call's `stage` changes later on. The line must stay
 * as it is while the stage is CALL_PREPARING. */
call *dispatch_line(client *asker, const char *line, size_t length, bool is_first_in_line, void (*on_progress)(call *));
