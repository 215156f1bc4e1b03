/* Runs a stored job as if it were this program: passes on its output, and cancels it on an interruption. */
#pragma once

#include "client/link.h"

/* From here on an interruption is only counted, until foreground_run acts on it. */
void foreground_catch_interruptions(void);

/* Returns the status to exit with. */
int foreground_run(daemon_link *jobd, int64_t id);
