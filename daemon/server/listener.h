/* The daemon's socket. Main thread; a failure to set it up ends the daemon. */
#pragma once

/* Binds it in place of a stale one, unless the service manager has passed it. Clients can connect from here on, and
 * wait to be served. */
void listener_open(void);
void listener_start(void);

/* Removes it, which tells clients that the daemon left on purpose. One that was passed stays, for the next daemon. */
void listener_close(void);
