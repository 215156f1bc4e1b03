/* The daemon's socket. Main thread; a failure to set it up ends the daemon. */
#pragma once

/* Binds it, in place of a stale one. Clients can connect from here on, and wait to be served. */
void listener_open(const char *path);
void listener_start(void);

/* Removes it, which tells clients that the daemon left on purpose. */
void listener_close(void);
