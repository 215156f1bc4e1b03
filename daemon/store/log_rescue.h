/* Moves the write-ahead log into the database file where the disk has no space for both, as a checkpoint needs. It
 * frees each part of the log once that is in the file, and goes on after a crash. Main thread, while SQLite has
 * neither file open; a failure ends the daemon with a message. */
#pragma once

#define LOG_RESCUE_FILE "jobd.db-wal.moving"

void log_rescue_begin(void);

/* Does nothing unless one was begun and cut short. */
void log_rescue_finish(void);
