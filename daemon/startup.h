/* Gives the daemon its surroundings: descriptors, limits, and the state folder with its lock.
 * Main thread, before any other exists. A failure ends the daemon with a message. */
#pragma once

/* First of all. */
void startup_prepare_process(void);

/* Either may be NULL for its default. Fills in `site`, and leaves the state folder as the current directory. */
void startup_settle_in(const char *state_folder, const char *socket_path);

/* After the database exists, since their presence says that it did. */
void startup_make_folders(void);
