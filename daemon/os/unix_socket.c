#include "daemon/os/unix_socket.h"

#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#include <errno.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { STALE_PATIENCE_MS = 1000 };

static struct stat bound_file;

static void remove_if_stale(const char *path) {
    struct stat file;
    if (lstat(path, &file) < 0)
        return;
    if (!S_ISSOCK(file.st_mode))
        log_fatal("%s exists and is not a socket; remove it, or name another with --socket", path);
    /* A runner that a daemon was starting when it was killed holds that daemon's socket for a moment longer. */
    int64_t deadline = clock_steady_ms() + STALE_PATIENCE_MS;
    for (int probe; (probe = paths_connect(path, SOCK_NONBLOCK)) >= 0 || errno == EAGAIN; clock_sleep_ms(20)) {
        if (probe >= 0)
            close(probe);
        if (clock_steady_ms() > deadline)
            log_fatal("another daemon is already running on the socket %s", path);
    }
    if (errno != ECONNREFUSED || unlink(path) < 0)
        log_fatal("cannot replace the socket %s: %m", path);
}

int unix_socket_bind(const char *path, bool is_open_to_all) {
    struct sockaddr_un address;
    problem why;
    if (!paths_socket_address(path, &address, &why))
        log_fatal("%s", why.message);
    remove_if_stale(path);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    mode_t usual_mask = umask(is_open_to_all ? 0111 : 0177);
    if (bind(fd, (struct sockaddr *)&address, sizeof address) < 0)
        log_fatal("cannot listen on %s: %m", path);
    umask(usual_mask);
    lstat(path, &bound_file);
    return fd;
}

void unix_socket_remove(const char *path) {
    struct stat file;
    if (lstat(path, &file) == 0 && file.st_dev == bound_file.st_dev && file.st_ino == bound_file.st_ino)
        unlink(path);
}

bool unix_peer_identify(int fd, unix_peer *out, problem *why) {
    struct ucred credentials;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &(socklen_t){sizeof credentials}) < 0)
        return FAIL(why, PROBLEM_DENIED, "cannot tell who you are: %m");
    socklen_t size = 0;
    getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size);
    *out = (unix_peer){credentials.uid, memory_resize(NULL, size / sizeof(gid_t) + 1, sizeof(gid_t)), 1};
    out->groups[0] = credentials.gid;
    if (size && getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, out->groups + 1, &size) == 0)
        out->group_count += size / sizeof(gid_t);
    return true;
}

bool unix_peer_is_in(const unix_peer *self, int64_t group) {
    for (size_t i = 0; i < self->group_count; i++)
        if (self->groups[i] == group)
            return true;
    return false;
}
