/* Preloaded into the daemon to play a slow, failing or volatile disk. Only its database is touched.
 *
 * JOBD_SHIM_SYNC_DELAY_US adds to every sync. Files in the folder JOBD_SHIM_FOLDER steer the rest:
 *   hold      syncs wait while it exists, and create "holding"
 *   eio       syncs fail with EIO
 *   full      writes fail with ENOSPC
 *   synced/   each sync copies its file here, which is then all that a power cut would leave */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *control_path(char *out, const char *name) {
    snprintf(out, PATH_MAX, "%s/%s", getenv("JOBD_SHIM_FOLDER"), name);
    return out;
}

static bool is_set(const char *name) {
    char path[PATH_MAX];
    return getenv("JOBD_SHIM_FOLDER") && access(control_path(path, name), F_OK) == 0;
}

static const char *database_file_name(int fd, char *out) {
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, out, PATH_MAX - 1);
    out[length > 0 ? length : 0] = '\0';
    return strstr(out, "/jobd.db");
}

static void keep_copy(int fd) {
    char source[PATH_MAX];
    const char *name = database_file_name(fd, source);
    if (!name)
        return;
    char partial[PATH_MAX];
    int copy = open(control_path(partial, "partial"), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    for (off_t offset = 0; sendfile(copy, fd, &offset, 1 << 20) > 0;) {
    }
    close(copy);
    char relative[64];
    char whole[PATH_MAX];
    snprintf(relative, sizeof relative, "synced%s", name);
    rename(partial, control_path(whole, relative));
}

static int sync_file(long call, int fd) {
    const char *delay = getenv("JOBD_SHIM_SYNC_DELAY_US");
    if (delay)
        usleep((useconds_t)strtoul(delay, NULL, 10));
    char path[PATH_MAX];
    for (; is_set("hold"); usleep(1000))
        close(open(control_path(path, "holding"), O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
    if (is_set("eio")) {
        errno = EIO;
        return -1;
    }
    if (is_set("synced"))
        keep_copy(fd);
    return (int)syscall(call, fd);
}

int fsync(int fd) {
    return sync_file(SYS_fsync, fd);
}

int fdatasync(int fildes) {
    return sync_file(SYS_fdatasync, fildes);
}

ssize_t pwrite64(int fd, const void *buf, size_t n, off64_t offset) {
    char path[PATH_MAX];
    if (is_set("full") && database_file_name(fd, path)) {
        errno = ENOSPC;
        return -1;
    }
    return syscall(SYS_pwrite64, fd, buf, n, offset);
}
