#include "client/container_daemon.h"

#include "client/screen/terminal.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#include <fcntl.h>
#include <glob.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A state that no daemon holds is that of a daemon which is only not running. */
static bool has_daemon_to_start(const char *state_folder) {
    char *path = memory_format("%s/lock", state_folder);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct flock whole = {.l_type = F_WRLCK};
    bool is_free = fd >= 0 && fcntl(fd, F_GETLK, &whole) == 0 && whole.l_type == F_UNLCK;
    if (fd >= 0)
        close(fd);
    free(path);
    return is_free;
}

static bool identify(const char *socket_path, struct ucred *daemon) {
    int fd = paths_connect(socket_path, SOCK_NONBLOCK);
    bool is_there = fd >= 0 && getsockopt(fd, SOL_SOCKET, SO_PEERCRED, daemon, &(socklen_t){sizeof *daemon}) == 0;
    if (fd >= 0)
        close(fd);
    return is_there;
}

static bool is_suitable(const struct ucred *daemon, bool sends_work) {
    struct stat init;
    bool is_in_container = stat("/proc/1", &init) == 0 && init.st_uid == daemon->uid;
    bool may_be_anothers = !geteuid() && !paths_show_systemd();
    return daemon->uid == geteuid() || (may_be_anothers && (is_in_container || !sends_work));
}

static bool has_temporary_state(const char *socket_path) {
    char *state = memory_format("%.*s/state", (int)(strrchr(socket_path, '/') - socket_path), socket_path);
    bool exists = access(state, F_OK) == 0;
    free(state);
    return exists;
}

char *container_daemon_find(const char *state_folder, bool sends_work) {
    if (state_folder && has_daemon_to_start(state_folder))
        return NULL;
    glob_t sockets = {0};
    for (size_t i = 0; paths_temporary_folder(i); i++) {
        char *pattern = memory_format("%s/" CRONTAB_FOLDER_PREFIX "*/jobd.sock", paths_temporary_folder(i));
        glob(pattern, i ? GLOB_APPEND : 0, NULL, &sockets);
        free(pattern);
    }
    char *found = NULL;
    struct ucred chosen = {0};
    for (size_t i = 0; i < sockets.gl_pathc; i++) {
        struct ucred daemon;
        if (!identify(sockets.gl_pathv[i], &daemon) || !is_suitable(&daemon, sends_work) ||
            (found && daemon.pid == chosen.pid && daemon.pid))
            continue;
        if (found)
            die("several daemons run with --crontab; name one with --socket, such as %s or %s", found,
                sockets.gl_pathv[i]);
        found = memory_string(sockets.gl_pathv[i]);
        chosen = daemon;
    }
    globfree(&sockets);
    if (found && sends_work && has_temporary_state(found))
        say("this goes to the daemon that runs with --crontab, which keeps it only until it stops");
    return found;
}
