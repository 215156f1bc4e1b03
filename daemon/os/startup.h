/* Gives the daemon its surroundings: descriptors, limits, and the state folder with its lock.
 * Main thread, before any other exists. A failure ends the daemon with a message. */
#pragma once

/* First of all. */
void startup_prepare_process(void);

/* Locks the state folder, and makes it the current directory. NULL stands for the default, here and below. */
void startup_enter_state(const char *state_folder);

/* The same, and fills in the rest of `site`. */
void startup_settle_in(const char *state_folder, const char *socket_path);
