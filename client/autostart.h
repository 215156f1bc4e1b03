/* Starts the user's own daemon, detached, when nothing listens on its socket. */
#pragma once

#include <stdbool.h>

/* Whether this user's daemon is jobctl's to start: root's is not, where systemd has the unit. */
bool autostart_is_allowed(void);

/* Returns a connection to it. Of several clients that try at once, one starts it. A failure ends the program. */
int autostart_connect(const char *state_folder, const char *socket_path);
