#include "daemon/os/startup.h"

#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/os/systemd.h"
#include "proto/base/buffer.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#define LOCK_FILE "lock"

enum { LOCK_PATIENCE_MS = 500 };

/* They get their numbers by being next. Like the runner's program, jobd-session is held so that an upgrade does not
 * change it; if it is missing, only the jobs that need it fail. */
static void open_for_runners(void) {
    char *path = paths_helper("jobd-session");
    int program = open(path, O_PATH);
    free(path);
    if ((program < 0 ? open("/dev/null", O_PATH) : program) != RUNNER_SESSION_FD ||
        memfd_create("allowances", 0) != RUNNER_ALLOWANCE_FD)
        log_fatal("cannot open the files that runners share: %m");
}

void startup_prepare_process(void) {
    site.passed_socket = systemd_take_socket();
    closefrom(MAX(site.passed_socket, STDERR_FILENO) + 1);
    /* Descriptors 0 to 4 stay taken, so that none of those that a runner is given can collide with its place there. */
    for (int fd = 0; fd >= 0 && fd < 4;)
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    if (!geteuid())
        open_for_runners();
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGHUP, SIG_IGN); /* until there is something to reload */
    site.umask = umask(077);
    getrlimit(RLIMIT_NOFILE, &site.open_files);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){site.open_files.rlim_max, site.open_files.rlim_max});
    site.started_at_ms = clock_wall_ms();
    json_object_seed(0);
    mallopt(M_ARENA_MAX, 4); /* each arena keeps freed memory of its own */
}

static void open_runner_program(void) {
    char *path = paths_helper("jobd-runner");
    site.runner_program = open(path, O_PATH | O_CLOEXEC);
    if (site.runner_program < 0)
        log_fatal("cannot open %s, which starts the jobs: %m", path);
    free(path);
}

static void read_boot_id(void) {
    buffer id = {0};
    if (!buffer_read_file(&id, "/proc/sys/kernel/random/boot_id", sizeof site.boot_id))
        log_fatal("cannot read the boot id from /proc, which must be mounted: %m");
    const char *boot = id.data;
#ifdef JOBD_TEST_BUILD
    const char *pretended = getenv("JOBD_TEST_BOOT_ID");
    boot = pretended ? pretended : boot;
#endif
    snprintf(site.boot_id, sizeof site.boot_id, "%.*s", (int)strcspn(boot, "\n"), boot);
    buffer_free(&id);
}

static int open_state_folder(const char *path) {
    struct stat status;
    int folder = paths_make_folder(path, 0700) ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (folder < 0 || fstat(folder, &status) < 0)
        log_fatal("cannot use %s as the state folder: %m", path);
    if (status.st_uid != geteuid() || (status.st_mode & S_ISVTX))
        log_fatal("the state folder %s is shared or another user's; name one of your own with --state-dir", path);
    if ((status.st_mode & 0777) != 0700 && fchmod(folder, 0700) < 0)
        log_fatal("cannot make the state folder %s private: %m", path);
    return folder;
}

/* A lock of this kind is not inherited by a runner that is being started. A daemon that was killed a moment ago may
 * take a little while to let go of it. */
static void lock_state_folder(int folder) {
    int fd = openat(folder, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        log_fatal("cannot open %s/" LOCK_FILE ": %m", site.state_folder);
    int64_t deadline = clock_steady_ms() + LOCK_PATIENCE_MS;
    struct flock whole = {.l_type = F_WRLCK};
    while (fcntl(fd, F_SETLK, &whole) < 0) {
        if (clock_steady_ms() > deadline) {
            fcntl(fd, F_GETLK, &whole);
            log_fatal("another daemon (pid %d) is already running on the state folder %s", whole.l_pid,
                      site.state_folder);
        }
        clock_sleep_ms(5);
    }
}

static void make_system_socket_folder(void) {
    char path[] = SYSTEM_SOCKET;
    if (mkdir(dirname(path), 0755) == 0)
        chmod(path, 0755);
}

static void name_state_folder(const char *state_folder) {
    site.state_folder = state_folder ? paths_absolute(state_folder) : paths_default_state();
    if (!site.state_folder)
        log_fatal("cannot tell where the state belongs; set HOME, or name a folder with --state-dir");
}

static void lock_and_enter(void) {
    int folder = open_state_folder(site.state_folder);
    struct statfs disk;
    if (fstatfs(folder, &disk) == 0 && disk.f_type == NFS_SUPER_MAGIC)
        log_message(
            LOG_WARNING,
            "the state folder %s is on NFS, where locks and syncs cannot be trusted, so jobs may be lost or run "
            "twice; name a local one with --state-dir",
            site.state_folder);
    lock_state_folder(folder);
    if (fchdir(folder) < 0)
        log_fatal("cannot enter %s: %m", site.state_folder);
    close(folder);
}

void startup_enter_state(const char *state_folder) {
    name_state_folder(state_folder);
    read_boot_id();
    lock_and_enter();
}

static char *path_of_passed_socket(void) {
    struct sockaddr_un address = {0};
    getsockname(site.passed_socket, (struct sockaddr *)&address, &(socklen_t){sizeof address - 1});
    if (*address.sun_path != '/')
        log_fatal("the socket that was passed has no absolute path, so jobs could not find it");
    return memory_string(address.sun_path);
}

void startup_settle_in(const char *state_folder, const char *socket_path) {
    name_state_folder(state_folder);
    site.socket_path = site.passed_socket >= 0 ? path_of_passed_socket()
                       : socket_path           ? paths_absolute(socket_path)
                                               : paths_default_socket(site.state_folder);
    struct sockaddr_un address;
    problem why;
    /* Jobs are told the absolute path, so that is the one that must fit. */
    if (!site.socket_path || !paths_socket_address(site.socket_path, &address, &why))
        log_fatal("%s", site.socket_path ? why.message : "the current directory is gone");
    open_runner_program();
    read_boot_id();
    lock_and_enter();
    if (strcmp(site.socket_path, SYSTEM_SOCKET) == 0)
        make_system_socket_folder();
}
