/* Finds a daemon that runs with --crontab: the user's own, or for root anyone's. */
#pragma once

#include <stdbool.h>

/* Its socket, which the caller frees; NULL if there is none. `state_folder` is that of the user's usual daemon, and may
 * be NULL. With `sends_work`, another's must have the user of PID 1: elsewhere any user could have started it. It ends
 * the program if there are several. */
char *container_daemon_find(const char *state_folder, bool sends_work);
