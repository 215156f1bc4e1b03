#include "daemon/attempts/runner_discovery.h"

#include "daemon/attempts/runner_link.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

enum { PATIENCE_MS = 3000, LEAST_PATIENCE_MS = 100 };

static _Noreturn void refuse_newer(const discovered_runner *runner) {
    log_fatal("%s/%s belongs to a runner of a newer jobd, whose format this one cannot read. Nothing has been changed; "
              "upgrade jobd.",
              site.state_folder, runner_link_path(runner->row.id, ".journal").text);
}

static void check_descriptors(int fd) {
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        log_fatal("too few descriptors to adopt the running jobs, which carry on; raise the limit on open files");
}

static bool is_locked(const discovered_runner *runner) {
    int fd = open(runner_link_path(runner->row.id, ".journal").text, O_RDONLY | O_CLOEXEC);
    check_descriptors(fd);
    bool locked = fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) < 0;
    if (fd >= 0)
        close(fd);
    return locked;
}

static void read_journal(discovered_runner *runner) {
    journal_health health = runner_link_read_journal(runner->row.id, &runner->journal);
    if (health == JOURNAL_TOO_NEW)
        refuse_newer(runner);
    runner->is_damaged = health == JOURNAL_DAMAGED;
}

static bool read_greeting(discovered_runner *runner) {
    message_header header;
    if (!wire_read(runner->fd, &header, sizeof header))
        return false;
    if (header.version > WIRE_VERSION)
        refuse_newer(runner);
    return wire_read_payload(runner->fd, &header, &runner->journal, sizeof runner->journal);
}

/* A stopped runner with a job holds no other request, since it gets one at a time. One without might, so it must go. */
static bool settle_silent(discovered_runner *runner) {
    read_journal(runner);
    if (journal_find_running(&runner->journal))
        return true;
    struct ucred peer;
    if (getsockopt(runner->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 && peer.pid > 0)
        kill(peer.pid, SIGKILL);
    return false;
}

/* A runner may still read a request after its daemon has died. So its journal counts only once it is gone, or has
 * answered, which it does after reading the old socket to its end. */
static void discover(discovered_runner *runner, int64_t deadline) {
    for (int64_t pause = 1; runner->row.is_of_this_boot; pause = MIN(pause * 2, 100)) {
        runner->fd = paths_connect(runner_link_path(runner->row.id, ".sock").text, 0);
        check_descriptors(runner->fd);
        if (runner->fd >= 0) {
            int patience = (int)MAX(deadline - clock_steady_ms(), LEAST_PATIENCE_MS);
            bool speaks = poll(&(struct pollfd){runner->fd, POLLIN, 0}, 1, patience) > 0;
            if (speaks ? read_greeting(runner) : settle_silent(runner))
                return;
            close(runner->fd);
            runner->fd = -1;
        }
        if (!is_locked(runner))
            break;
        if (clock_steady_ms() > deadline + PATIENCE_MS) {
            read_journal(runner);
            runner->is_damaged = true; /* alive, out of reach, and so nothing is proven by a missing start */
            return;
        }
        clock_sleep_ms(pause);
    }
    read_journal(runner);
}

static void remove_unlisted(const char *folder_name, const discovered_runner *runners, size_t count) {
    DIR *folder = opendir(folder_name);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        int64_t id = strtoll(entry->d_name, NULL, 16);
        size_t index = 0;
        while (index < count && runners[index].row.id != id)
            index++;
        if (index == count)
            unlinkat(dirfd(folder), entry->d_name, 0);
    }
    if (folder)
        closedir(folder);
}

discovered_runner *runner_discovery_run(size_t *count) {
    runner_row *rows = store_runners_load(count);
    discovered_runner *runners = memory_zeroed(*count * sizeof *runners);
    int64_t deadline = clock_steady_ms() + PATIENCE_MS;
    for (size_t i = 0; i < *count; i++) {
        runners[i].row = rows[i];
        runners[i].fd = -1;
        discover(&runners[i], deadline);
    }
    free(rows);
    remove_unlisted(RUNNERS_FOLDER, runners, *count);
    remove_unlisted(HOOKS_FOLDER, NULL, 0);
    return runners;
}
