/* The folder in which a daemon with --crontab has its socket, and its state unless that has a place. Its name follows
 * from the user and the table, so a daemon that comes after a crash takes it over, and none is left behind. Main
 * thread.
 */
#pragma once

/* NULL if no temporary folder can be written to. */
const char *temporary_folder_open(void);
void temporary_folder_remove(void);
