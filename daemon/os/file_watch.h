/* Tells, through inotify, when files that were named to it may have changed. Watches are never taken back. */
#pragma once

/* Main thread. `on_change` is called on the event loop. */
void file_watch_init(void (*on_change)(void));

/* One thread at a time. The first watches a name, also while no such file exists; the second also everything in that
 * folder; the third the file that a link leads to. */
void file_watch_name(const char *path);
void file_watch_folder(const char *path);
void file_watch_target(const char *path);
