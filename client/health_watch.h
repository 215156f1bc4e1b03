/* Tells the user why nothing moves, while jobctl waits on a daemon that can start no job. */
#pragma once

#include <stdint.h>

/* For whenever jobctl is about to wait. Asks the daemon now and then, on a connection of its own, and returns the time
 * on the steady clock at which to call again. */
int64_t health_watch(const char *socket_path);
