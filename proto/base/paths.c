#include "proto/base/paths.h"

#include "proto/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static char *user_path(const char *variable, const char *under_home, const char *name) {
    const char *base = getenv(variable);
    if (base && *base == '/')
        return memory_format("%s/%s", base, name);
    const char *home = getenv("HOME");
    return home && *home ? memory_format("%s/%s/%s", home, under_home, name) : NULL;
}

char *paths_default_config(void) {
    return geteuid() ? user_path("XDG_CONFIG_HOME", ".config", "jobd/jobd.conf") : memory_string("/etc/jobd/jobd.conf");
}

char *paths_default_state(void) {
    return geteuid() ? user_path("XDG_STATE_HOME", ".local/state", "jobd") : memory_string(SYSTEM_STATE);
}

char *paths_default_socket(const char *state_folder) {
    if (!geteuid())
        return memory_string(SYSTEM_SOCKET);
    return state_folder ? memory_format("%s/jobd.sock", state_folder) : NULL;
}

char *paths_cluster_socket(const char *daemon_socket) {
    const char *slash = strrchr(daemon_socket, '/');
    return memory_format("%.*s" CLUSTER_SOCKET_NAME, slash ? (int)(slash + 1 - daemon_socket) : 0, daemon_socket);
}

const char *paths_temporary_folder(size_t index) {
    const char *chosen = getenv("TMPDIR");
    const char *folders[] = {chosen, "/tmp", "/var/tmp", "/dev/shm"};
    index += !chosen || *chosen != '/';
    return index < COUNT_OF(folders) ? folders[index] : NULL;
}

bool paths_show_systemd(void) {
    return access("/run/systemd/system", F_OK) == 0;
}

char *paths_absolute(const char *path) {
    if (*path == '/')
        return memory_string(path);
    char *here = get_current_dir_name();
    if (!here || strcmp(path, ".") == 0)
        return here;
    char *whole = memory_format("%s/%s", here, path);
    free(here);
    return whole;
}

char *paths_beside_program(const char *name) {
    char program[PATH_MAX] = "";
    if (readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return memory_string(name);
    return memory_format("%s/%s", dirname(program), name);
}

char *paths_helper(const char *name) {
    char *path = paths_beside_program(name);
    if (access(path, F_OK) == 0)
        return path;
    free(path);
    char *installed = memory_format("../libexec/jobd/%s", name);
    path = paths_beside_program(installed);
    free(installed);
    return path;
}

bool paths_make_folder(const char *path, mode_t mode) {
    char *partial = memory_string(path);
    for (char *slash = partial; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(partial, mode);
        *slash = '/';
    }
    free(partial);
    return mkdir(path, mode) == 0 || errno == EEXIST;
}

bool paths_sync(const char *path) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool synced = fsync(fd) == 0;
    close(fd);
    return synced;
}

bool paths_socket_address(const char *path, struct sockaddr_un *address, problem *why) {
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    size_t length = strlen(path);
    if (length >= sizeof address->sun_path)
        return FAIL_BAD(why,
                        "the socket path is too long: %zu bytes, and Linux allows %zu; name a shorter one with "
                        "--socket in place of %s",
                        length, sizeof address->sun_path - 1, path);
    memcpy(address->sun_path, path, length);
    return length || FAIL_BAD(why, "the socket path is empty");
}

int paths_connect(const char *path, int flags) {
    struct sockaddr_un address;
    problem why;
    if (!paths_socket_address(path, &address, &why)) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) == 0)
        return fd;
    int cause = errno;
    close(fd);
    errno = cause;
    return -1;
}
