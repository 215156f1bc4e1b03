/* Starts the process of a runner, with its descriptors and in a clean state. Any thread that may block. */
#pragma once

#include <sys/types.h>

/* -1 with errno set. `socket_path` is NULL and `journal_fd` -1 for a runner that has no journal. */
pid_t runner_spawn(const char *socket_path, int control_fd, int journal_fd);
