#include "daemon/attempts/runner_spawn.h"

#include "daemon/os/children.h"
#include "daemon/os/site.h"
#include "daemon/runner/protocol/wire.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

pid_t runner_spawn(const char *socket_path, int control_fd, int journal_fd) {
    /* Both are above their places, since the daemon keeps the lowest descriptors open for good. */
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, control_fd, RUNNER_CONTROL_FD);
    if (journal_fd >= 0)
        posix_spawn_file_actions_adddup2(&files, journal_fd, RUNNER_JOURNAL_FD);
    /* A runner outlives the daemon, and must not keep its terminal or its log's pipe open. */
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDERR_FILENO);

    sigset_t every_signal;
    memset(&every_signal, 0xff, sizeof every_signal); /* sigfillset leaves out two, which jobs would find ignored */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &every_signal);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

    char program[32];
    snprintf(program, sizeof program, "/proc/self/fd/%d", site.runner_program);
    pid_t pid = children_spawn(program, (char *[]){"jobd-runner", (char *)socket_path, NULL}, &files, &attributes);
    int cause = errno;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    errno = cause;
    return pid;
}
