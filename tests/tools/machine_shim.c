/* Preloaded to play a machine that was suspended, whose directory of users is down, that differs from this one, or that
 * refuses a system call. Files in the folder JOBD_SHIM_FOLDER steer it: suspended    holds the seconds that
 * CLOCK_BOOTTIME has gained outage       holds the errno, or 0, with which look-ups of the user "daemon" find nobody
 *   nfs          every folder is on NFS
 *   sqlite       holds the number that SQLite gives as its version
 *   no-pidfd     pidfd_open fails, as under a container's seccomp profile */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <pwd.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <time.h>
#include <unistd.h>

/* -1 if there is no such file. */
static long read_control(const char *name) {
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s/%s", getenv("JOBD_SHIM_FOLDER"), name);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t size = read(fd, text, 32);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
    return strtol(text, NULL, 10);
}

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

int clock_gettime(clockid_t clock_id, struct timespec *tp) {
    int result = NEXT(clock_gettime)(clock_id, tp);
    long gained = clock_id == CLOCK_BOOTTIME ? read_control("suspended") : 0;
    tp->tv_sec += gained > 0 ? gained : 0;
    return result;
}

static int hide_during_outage(int failure, struct passwd **result) {
    long cause = *result && strcmp((*result)->pw_name, "daemon") == 0 ? read_control("outage") : -1;
    if (cause < 0)
        return failure;
    *result = NULL;
    return (int)cause;
}

int getpwnam_r(const char *name, struct passwd *resultbuf, char *buffer, size_t buflen, struct passwd **result) {
    return hide_during_outage(NEXT(getpwnam_r)(name, resultbuf, buffer, buflen, result), result);
}

int getpwuid_r(uid_t uid, struct passwd *resultbuf, char *buffer, size_t buflen, struct passwd **result) {
    return hide_during_outage(NEXT(getpwuid_r)(uid, resultbuf, buffer, buflen, result), result);
}

int fstatfs(int fildes, struct statfs *buf) {
    int result = (int)syscall(SYS_fstatfs, fildes, buf);
    buf->f_type = read_control("nfs") >= 0 ? NFS_SUPER_MAGIC : buf->f_type;
    return result;
}

int sqlite3_libversion_number(void) {
    long pretended = read_control("sqlite");
    return pretended >= 0 ? (int)pretended : NEXT(sqlite3_libversion_number)();
}

__attribute__((constructor)) static void refuse_pidfd(void) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_pidfd_open, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof rules / sizeof *rules, rules};
    if (read_control("no-pidfd") >= 0 &&
        (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) < 0))
        abort();
}
