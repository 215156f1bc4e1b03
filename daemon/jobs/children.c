#include "daemon/jobs/children.h"

#include "daemon/id_tree.h"
#include "daemon/log.h"
#include "daemon/loop.h"
#include "daemon/runner/processes.h"
#include "daemon/runner/wire.h"
#include "daemon/site.h"
#include "proto/clock.h"
#include "proto/environment.h"
#include "proto/units.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LONGEST_KILLING_MS = 5000, LARGEST_ENVIRONMENT = 8 * MIB };

/* Held from a spawn until its pid is listed, so that a new runner is never taken for a job's orphan. */
static pthread_rwlock_t spawning = PTHREAD_RWLOCK_INITIALIZER;
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static void *runner_pids;

static bool is_runner(pid_t pid) {
    pthread_mutex_lock(&list_lock);
    bool found = id_tree_find(&runner_pids, pid) != NULL;
    pthread_mutex_unlock(&list_lock);
    return found;
}

static void reap(evutil_socket_t number, short what, void *unused) {
    (void)number, (void)what, (void)unused;
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        pthread_mutex_lock(&list_lock);
        int64_t *listed = id_tree_find(&runner_pids, pid);
        id_tree_remove(&runner_pids, pid);
        pthread_mutex_unlock(&list_lock);
        free(listed);
    }
}

void children_init(void) {
    static struct event *child_ended;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    child_ended = evsignal_new(loop_base(), SIGCHLD, reap, NULL);
    evsignal_add(child_ended, NULL);
}

pid_t children_spawn_runner(const char *socket_path, int control_fd, int journal_fd) {
    /* Both are above 4, since the daemon keeps the lowest descriptors open for good. */
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, control_fd, RUNNER_CONTROL_FD);
    if (journal_fd >= 0)
        posix_spawn_file_actions_adddup2(&files, journal_fd, RUNNER_JOURNAL_FD);
    /* A runner outlives the daemon, and must not keep its terminal or its log's pipe open. */
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDERR_FILENO);

    sigset_t every_signal;
    memset(&every_signal, 0xff, sizeof every_signal); /* sigfillset leaves out two, which jobs would find ignored */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &every_signal);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF);

    char program[32];
    snprintf(program, sizeof program, "/proc/self/fd/%d", site.runner_program);
    pid_t pid;
    pthread_rwlock_rdlock(&spawning);
    int failure =
        posix_spawn(&pid, program, &files, &attributes, (char *[]){"jobd-runner", (char *)socket_path, NULL}, environ);
    if (!failure && !is_runner(pid)) {
        int64_t *listed = memory_zeroed(sizeof *listed);
        *listed = pid;
        pthread_mutex_lock(&list_lock);
        id_tree_add(&runner_pids, listed);
        pthread_mutex_unlock(&list_lock);
    }
    pthread_rwlock_unlock(&spawning);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    errno = failure;
    return failure ? -1 : pid;
}

typedef struct {
    pid_t runner;
    pid_t session; /* 0 if unknown */
    int64_t born_after_us;
    int64_t born_before_us;
    buffer marks[2]; /* its processes have inherited one of these */
    bool session_is_proven;
} remains;

void children_add_marks(buffer *out, int64_t job, int64_t attempt, bool is_of_cluster) {
    environment_add_number(out, is_of_cluster ? "JOBD_LOCAL_ATTEMPT" : "JOBD_ATTEMPT", attempt);
    environment_add_number(out, is_of_cluster ? "JOBD_LOCAL_JOB_ID" : "JOBD_JOB_ID", job);
    environment_add(out, is_of_cluster ? "JOBD_LOCAL_SOCKET" : "JOBD_SOCKET", site.socket_path);
}

static bool has_all(const buffer *variables, const buffer *marks) {
    BUFFER_EACH_WORD (mark, marks)
        if (!memmem(variables->data, variables->size, mark, strlen(mark) + 1))
            return false;
    return true;
}

static bool carries_marks(const remains *self, const process *candidate) {
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/environ", candidate->pid);
    buffer variables = {0};
    buffer_add_word(&variables, "");
    bool carries = buffer_read_file(&variables, path, LARGEST_ENVIRONMENT) &&
                   (has_all(&variables, &self->marks[0]) || has_all(&variables, &self->marks[1]));
    buffer_free(&variables);
    return carries;
}

/* A pid or a session's number alone proves nothing, since either may have been used again. */
static void mark_remains(remains *self, process_table *table) {
    for (process *each = table->items; each < table->items + table->count; each++) {
        if (each->born_us < self->born_after_us || each->pid == getpid())
            continue;
        bool is_leader = each->pid == self->session && each->born_us <= self->born_before_us;
        if (self->runner)
            each->marked = each->parent == self->runner || (each->parent == getpid() && !is_runner(each->pid));
        else
            each->marked = is_leader || (!each->is_zombie && carries_marks(self, each));
        self->session_is_proven = self->session_is_proven || (each->marked && each->session == self->session);
    }
    for (size_t i = 0; self->session && self->session_is_proven && i < table->count; i++)
        table->items[i].marked = table->items[i].marked || table->items[i].session == self->session;
    processes_mark_descendants(table);
}

/* True if there may be more to do. */
static bool kill_once(remains *self) {
    process_table table;
    pthread_rwlock_wrlock(&spawning);
    bool more = !processes_scan(&table);
    mark_remains(self, &table);
    pthread_rwlock_unlock(&spawning);
    const process *runner = processes_find(&table, self->runner);
    more = more || (runner && !runner->is_zombie); /* its children have yet to come to the daemon */
    for (const process *each = table.items; each < table.items + table.count; each++)
        if (each->marked && !each->is_zombie && each->pid != getpid() && kill(each->pid, SIGKILL) == 0)
            more = true;
    free(table.items);
    return more;
}

void children_kill_remains(pid_t runner, int64_t job, int64_t attempt, const journal_record *record) {
    remains self = {.runner = runner};
    if (record) {
        self.session = record->pid;
        self.born_after_us = processes_round_to_tick(record->born_after_us);
        self.born_before_us = record->born_before_us;
    }
    children_add_marks(&self.marks[0], job, attempt, false);
    children_add_marks(&self.marks[1], job, attempt, true);
    int64_t deadline = clock_steady_ms() + LONGEST_KILLING_MS;
    for (int64_t pause = 1; kill_once(&self); pause *= 2) {
        if (clock_steady_ms() > deadline) {
            log_message(LOG_WARNING, "some processes of job %lld could not be killed", (long long)job);
            break;
        }
        clock_sleep_ms(pause);
    }
    buffer_free(&self.marks[0]);
    buffer_free(&self.marks[1]);
}
