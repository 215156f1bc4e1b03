#include "daemon/jobs/last_call.h"

#include "daemon/log.h"
#include "daemon/site.h"
#include "proto/memory.h"
#include "proto/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* A descriptor of the runner that listens there, once it has been told; -1 if there is none. */
static int tell_to_stop(const char *socket_path) {
    int fd = paths_connect(socket_path, SOCK_NONBLOCK);
    if (fd < 0)
        return -1;
    struct ucred runner = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &runner, &(socklen_t){sizeof runner});
    close(fd);
    int process = (int)syscall(SYS_pidfd_open, runner.pid, 0);
    if (process >= 0)
        syscall(SYS_pidfd_send_signal, process, SIGTERM, NULL, 0);
    return process;
}

static size_t stop_runners(void) {
    glob_t sockets = {0};
    glob(RUNNERS_FOLDER "/*.sock", GLOB_NOSORT, NULL, &sockets);
    int *processes = memory_resize(NULL, sockets.gl_pathc, sizeof *processes);
    size_t count = 0;
    for (size_t i = 0; i < sockets.gl_pathc; i++)
        if ((processes[count] = tell_to_stop(sockets.gl_pathv[i])) >= 0)
            count++;
    for (size_t i = 0; i < count; i++) {
        while (poll(&(struct pollfd){processes[i], POLLIN, 0}, 1, -1) < 0 && errno == EINTR) {
        }
        close(processes[i]);
    }
    free(processes);
    globfree(&sockets);
    return count;
}

void last_call_stop_jobs(void) {
    log_message(LOG_NOTICE, "stopping the running jobs");
    /* Again, for a runner that was just being started. */
    while (stop_runners()) {
    }
    int folder = open(".", O_RDONLY | O_CLOEXEC);
    if (folder < 0 || syncfs(folder) < 0)
        log_fatal("cannot sync %s, so the last results may be lost: %m", site.state_folder);
    close(folder);
}
