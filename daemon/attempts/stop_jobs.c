#include "daemon/attempts/stop_jobs.h"

#include "daemon/attempts/orphans.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <unistd.h>

typedef struct {
    int *connections; /* each ends when its runner has recorded the result */
    size_t count;
    problem failure; /* the last; its message is empty if there was none */
} stopping;

static void tell_to_stop(stopping *self, const char *socket_path) {
    int fd = paths_connect(socket_path, 0);
    if (fd < 0) {
        if (errno != ECONNREFUSED && errno != ENOENT)
            problem_set(&self->failure, PROBLEM_CONFLICT, "cannot reach the runner at %s: %m", socket_path);
        return;
    }
    struct ucred runner = {0};
    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &runner, &(socklen_t){sizeof runner});
    if (!runner.pid) {
        problem_set(&self->failure, PROBLEM_CONFLICT, "the runner at %s is in another PID namespace", socket_path);
    } else if (kill(runner.pid, SIGTERM) == 0) {
        kill(runner.pid, SIGCONT);
        self->connections = memory_grow(self->connections, self->count, sizeof fd);
        self->connections[self->count++] = fd;
        return;
    } else if (errno != ESRCH) {
        problem_set(&self->failure, PROBLEM_CONFLICT, "cannot signal the runner with pid %d: %m", runner.pid);
    }
    close(fd);
}

static void await_end(int connection) {
    char ignored[4096];
    for (ssize_t count; (count = read(connection, ignored, sizeof ignored)) > 0 || (count < 0 && errno == EINTR);) {
    }
    close(connection);
}

static size_t stop_runners(problem *failure) {
    stopping self = {.failure = *failure};
    glob_t sockets = {0};
    glob(RUNNERS_FOLDER "/*.sock", GLOB_NOSORT, NULL, &sockets);
    for (size_t i = 0; i < sockets.gl_pathc; i++)
        tell_to_stop(&self, sockets.gl_pathv[i]);
    for (size_t i = 0; i < self.count; i++)
        await_end(self.connections[i]);
    free(self.connections);
    globfree(&sockets);
    *failure = self.failure;
    return self.count;
}

/* False unless the runner is gone, and has left a job behind. */
static bool read_abandoned_job(const char *journal_path, journal_record *out) {
    int fd = open(journal_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    static journal bytes;
    static journal parsed;
    ssize_t size = flock(fd, LOCK_EX | LOCK_NB) == 0 ? read(fd, &bytes, sizeof bytes) : 0;
    close(fd);
    journal_parse(&bytes, size > 0 ? (size_t)size : 0, &parsed);
    const journal_record *running = journal_find_running(&parsed);
    if (running)
        *out = *running;
    return running != NULL;
}

static void kill_abandoned_jobs(void) {
    glob_t journals = {0};
    glob(RUNNERS_FOLDER "/*.journal", GLOB_NOSORT, NULL, &journals);
    journal_record *records = memory_resize(NULL, journals.gl_pathc, sizeof *records);
    lost_attempt *lost = memory_resize(NULL, journals.gl_pathc, sizeof *lost);
    size_t count = 0;
    for (size_t i = 0; i < journals.gl_pathc; i++)
        if (read_abandoned_job(journals.gl_pathv[i], &records[i]))
            lost[count++] = (lost_attempt){records[i].job, records[i].attempt, .record = &records[i]};
    orphans_kill(lost, count);
    free(lost);
    free(records);
    globfree(&journals);
}

void stop_jobs_and_wait(void) {
    log_message(LOG_NOTICE, "stopping the running jobs");
    problem failure = {0};
    /* Again, for a runner that was just being started. */
    while (stop_runners(&failure)) {
    }
    kill_abandoned_jobs();
    int folder = open(".", O_RDONLY | O_CLOEXEC);
    if (folder < 0 || syncfs(folder) < 0)
        log_fatal("cannot sync %s, so the last results may be lost: %m", site.state_folder);
    close(folder);
    if (*failure.message)
        log_fatal("some jobs of %s still run: %s", site.state_folder, failure.message);
}
