#include "client/autostart.h"

#include "client/logout.h"
#include "client/screen/terminal.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LARGEST_LOG = 4 * 1024 * 1024, START_PATIENCE_MS = 60000 };

bool autostart_is_allowed(void) {
    static const char *const units[] = {"/etc/systemd/system/jobd.service",
                                        "/usr/local/lib/systemd/system/jobd.service",
                                        "/usr/lib/systemd/system/jobd.service", "/lib/systemd/system/jobd.service"};
    if (geteuid() || !paths_show_systemd())
        return true;
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (access(units[i], F_OK) == 0)
            return false;
    return true;
}

static pid_t spawn_daemon(char *program, int log) {
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, log, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t pid;
    errno = posix_spawn(&pid, program, &files, &attributes, (char *[]){program, NULL}, environ);
    if (errno)
        die("cannot start %s: %m", program);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return pid;
}

static _Noreturn void report_failed_start(int log, off_t from, const char *log_path) {
    char said[2048] = "";
    ssize_t size = pread(log, said, sizeof said - 1, from);
    said[size > 0 ? size - 1 : 0] = '\0';
    const char *last_line = strrchr(said, '\n');
    die("the daemon did not start: %s (its log is %s)", last_line ? last_line + 1 : said, log_path);
}

static int start(int log, const char *log_path, const char *socket_path) {
    if (lseek(log, 0, SEEK_END) > LARGEST_LOG && ftruncate(log, 0) < 0)
        die("cannot shorten %s: %m", log_path);
    off_t log_start = lseek(log, 0, SEEK_END);
    char *program = paths_beside_program("jobd");
    bool is_service = logout_start_as_service(program, log_path);
    pid_t pid = is_service ? 0 : spawn_daemon(program, log);
    free(program);
    int fd;
    for (int64_t deadline = clock_steady_ms() + START_PATIENCE_MS; (fd = paths_connect(socket_path, 0)) < 0;) {
        if (is_service || waitpid(pid, NULL, WNOHANG) == pid || clock_steady_ms() > deadline)
            report_failed_start(log, log_start, log_path);
        clock_sleep_ms(2);
    }
    struct ucred daemon = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &daemon, &(socklen_t){sizeof daemon});
    int system = geteuid() ? paths_connect(SYSTEM_SOCKET, 0) : -1;
    say("started a daemon for you (pid %d); `jobctl shutdown` stops it%s", daemon.pid,
        system >= 0 ? ", and --system reaches the system's daemon instead" : "");
    if (system >= 0)
        close(system);
    logout_warn(is_service);
    return fd;
}

int autostart_connect(const char *state_folder, const char *socket_path) {
    char *log_path = memory_format("%s/jobd.log", state_folder);
    int log =
        paths_make_folder(state_folder, 0700) ? open(log_path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1;
    if (log < 0 || flock(log, LOCK_EX) < 0)
        die("cannot start a daemon, since %s cannot be written: %m", log_path);
    int fd = paths_connect(socket_path, 0);
    if (fd < 0)
        fd = start(log, log_path, socket_path);
    flock(log, LOCK_UN); /* closing would not do, since the daemon shares the descriptor */
    close(log);
    free(log_path);
    return fd;
}
