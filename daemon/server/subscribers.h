/* Connections that have asked for `events`. One that reads too slowly misses events, and is told how many.
 * Event loop only. */
#pragma once

#include "daemon/server/call.h"

#include <event2/buffer.h>

typedef struct subscriber subscriber;

/* Lines go to `output`, and then `flush` is made active. `pool` may be NULL. */
subscriber *subscribers_add(const client *reader, const char *pool, struct evbuffer *output, struct event *flush);

/* The output has shrunk: tell of missed events, if there is room now. */
void subscribers_catch_up(subscriber *self);
void subscribers_remove(subscriber *self);
