/* Keeps a daemon that jobctl starts alive past a logout. systemd stops a user's processes by their cgroup, whatever
 * they do with sessions. Without systemd none of this does anything. */
#pragma once

#include <stdbool.h>

/* Starts the daemon as a service of its own, where that makes it safer than in the caller's cgroup, and waits until it
 * is ready. False if the caller must start it. */
bool logout_start_as_service(const char *program, const char *log_path);

/* Says so, with the remedy, if the daemon will not outlive a logout. */
void logout_warn(bool is_service);
