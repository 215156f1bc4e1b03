/* The daemon's two ways to end: `shutdown`, which sees the running jobs out, and a signal, which leaves them to the
 * next daemon. */
#pragma once

#include <stdbool.h>

/* Store thread, inside a transaction. Starts nothing more, and stops the event loop once no job runs. */
void drain_begin(bool stop_running_jobs);

/* Any thread. */
bool drain_has_begun(void);

/* Any thread: a job has ended, or begun to wait for others. */
void drain_look_again(void);

/* Main thread, after the event loop. Gives up the claims that have not started, and stops the store. */
void drain_leave(void);
