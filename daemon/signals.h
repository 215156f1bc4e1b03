/* What the daemon does on HUP, TERM and INT. Main thread. */
#pragma once

#include "daemon/options.h"

/* After loop_init. */
void signals_handle(term_action on_term);

/* After the event loop: whether the jobs that still run are to be stopped, and not left to the next daemon. */
bool signals_ask_to_stop_jobs(void);
/* Likewise: whether they are left to it. */
bool signals_leave_jobs(void);
