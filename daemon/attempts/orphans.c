#include "daemon/attempts/orphans.h"

#include "daemon/os/cgroups.h"
#include "daemon/os/children.h"
#include "daemon/os/containment.h"
#include "daemon/os/log.h"
#include "daemon/os/processes.h"
#include "daemon/os/site.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/id_tree.h"
#include "proto/base/units.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

enum { LONGEST_KILLING_MS = 5000, LARGEST_ENVIRONMENT = 8 * MIB };

static const struct {
    const char *attempt, *job, *socket;
} MARKS[] = {{"JOBD_ATTEMPT", "JOBD_JOB_ID", "JOBD_SOCKET"},
             {"JOBD_LOCAL_ATTEMPT", "JOBD_LOCAL_JOB_ID", "JOBD_LOCAL_SOCKET"}};

typedef struct {
    int64_t id;
    const journal_record *record;
    bool is_proven; /* a number alone proves nothing, since it may have been used again */
} job_session;

typedef struct {
    lost_attempt *attempts;
    size_t count;
    void *by_job; /* of those whose processes have gone to another parent than this daemon */
    void *sessions;
    int64_t orphans_born_after_us;
} sweep;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t sweep_ended = PTHREAD_COND_INITIALIZER;
static sweep next_sweep;
static uint64_t sweeps_begun;
static uint64_t sweeps_ended;

void orphans_add_marks(buffer *out, int64_t job, int64_t attempt, bool has_own_identity) {
    environment_add_number(out, MARKS[has_own_identity].attempt, attempt);
    environment_add_number(out, MARKS[has_own_identity].job, job);
    environment_add(out, MARKS[has_own_identity].socket, site.socket_path);
}

static int64_t born_after_us(const journal_record *record) {
    return record ? processes_round_to_tick(record->born_after_us) : 0;
}

static int64_t number_in(const buffer *variables, const char *name) {
    const char *text = environment_get(variables, name);
    return text ? strtoll(text, NULL, 10) : 0;
}

static bool carries_marks(const sweep *self, const process *candidate) {
    char path[40];
    snprintf(path, sizeof path, "/proc/%d/environ", candidate->pid);
    buffer variables = {0};
    bool carries = false;
    buffer_read_file(&variables, path, LARGEST_ENVIRONMENT);
    for (size_t i = 0; i < COUNT_OF(MARKS) && !carries; i++) {
        const lost_attempt *owner = id_tree_find(&self->by_job, number_in(&variables, MARKS[i].job));
        const char *socket = environment_get(&variables, MARKS[i].socket);
        carries = owner && owner->attempt == number_in(&variables, MARKS[i].attempt) && socket && site.socket_path &&
                  strcmp(socket, site.socket_path) == 0 && candidate->born_us >= born_after_us(owner->record);
    }
    buffer_free(&variables);
    return carries;
}

static void search_machine(const sweep *self, process_set *found) {
    process_set all = processes_of_machine();
    found->is_incomplete = found->is_incomplete || all.is_incomplete;
    for (const process *each = all.items; each < all.items + all.count; each++) {
        job_session *session = id_tree_find(&self->sessions, each->session);
        bool is_leader = session && each->pid == each->session && each->born_us >= born_after_us(session->record) &&
                         each->born_us <= session->record->born_before_us;
        if (each->pid == getpid() || !(is_leader || (!each->is_zombie && carries_marks(self, each))))
            continue;
        processes_add(found, each->pid);
        if (session)
            session->is_proven = true;
    }
    for (const process *each = all.items; each < all.items + all.count; each++) {
        const job_session *session = id_tree_find(&self->sessions, each->session);
        if (session && session->is_proven)
            processes_add(found, each->pid);
    }
    processes_free(&all);
}

/* True if there may be more to do. */
static bool kill_once(const sweep *self) {
    process_set found = {0};
    /* A runner that is still dying has yet to hand its children to the daemon. */
    for (size_t i = 0; i < self->count; i++)
        if (self->attempts[i].runner && children_is_runner(self->attempts[i].runner))
            processes_add(&found, self->attempts[i].runner);
    if (self->orphans_born_after_us != UNBOUNDED)
        children_add_orphans(&found, self->orphans_born_after_us);
    if (self->by_job)
        search_machine(self, &found);
    processes_add_descendants(&found);
    bool has_more = found.is_incomplete;
    for (const process *each = found.items; each < found.items + found.count; each++) {
        if (each->pid == getpid())
            continue;
        /* The group also has the members that /proc hides. */
        if (each->pid == each->group && each->group != getpgrp())
            kill(-each->group, SIGKILL);
        if (!each->is_zombie && kill(each->pid, SIGKILL) == 0)
            has_more = true;
    }
    processes_free(&found);
    return has_more;
}

/* A hidden process that ends while the daemon's children are listed hands over its own too late for that list. */
static bool kill_and_confirm(const sweep *self) {
    if (kill_once(self))
        return true;
    return self->orphans_born_after_us != UNBOUNDED && kill_once(self);
}

static void index_attempts(sweep *self) {
    self->orphans_born_after_us = UNBOUNDED;
    for (lost_attempt *each = self->attempts; each < self->attempts + self->count; each++) {
        if (each->runner) {
            self->orphans_born_after_us = MIN(self->orphans_born_after_us, born_after_us(each->record));
            continue;
        }
        id_tree_add(&self->by_job, each);
        if (!each->record || !each->record->pid || id_tree_find(&self->sessions, each->record->pid))
            continue;
        job_session *session = memory_zeroed(sizeof *session);
        *session = (job_session){.id = each->record->pid, .record = each->record};
        id_tree_add(&self->sessions, session);
    }
}

/* Kills the members of those that have any, and removes the others. */
static void kill_and_remove_cgroups(const sweep *self) {
    for (size_t i = 0; i < self->count; i++) {
        char *folder = containment_folder_of(self->attempts[i].job, self->attempts[i].attempt);
        if (folder && rmdir(folder) < 0)
            cgroup_write(folder, "cgroup.kill", "1");
        free(folder);
    }
}

static void run_sweep(sweep *self) {
    index_attempts(self);
    kill_and_remove_cgroups(self);
    int64_t deadline = clock_steady_ms() + LONGEST_KILLING_MS;
    for (int64_t pause = 1; kill_and_confirm(self); pause *= 2) {
        if (clock_steady_ms() > deadline) {
            log_message(LOG_WARNING, "some processes of job %lld%s could not be killed", (long long)self->attempts->job,
                        self->count > 1 ? " or of those that were interrupted with it" : "");
            break;
        }
        clock_sleep_ms(pause);
    }
    kill_and_remove_cgroups(self);
    for (size_t i = 0; i < self->count; i++)
        id_tree_remove(&self->by_job, self->attempts[i].job);
    tdestroy(self->sessions, free);
    free(self->attempts);
}

void orphans_kill(const lost_attempt *attempts, size_t count) {
    if (!count)
        return;
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++) {
        next_sweep.attempts = memory_grow(next_sweep.attempts, next_sweep.count, sizeof *attempts);
        next_sweep.attempts[next_sweep.count++] = attempts[i];
    }
    for (uint64_t mine = sweeps_begun + 1; sweeps_ended < mine;) {
        if (sweeps_begun > sweeps_ended) {
            pthread_cond_wait(&sweep_ended, &lock);
            continue;
        }
        sweep taken = next_sweep;
        next_sweep = (sweep){0};
        sweeps_begun++;
        pthread_mutex_unlock(&lock);
        run_sweep(&taken);
        pthread_mutex_lock(&lock);
        sweeps_ended++;
        pthread_cond_broadcast(&sweep_ended);
    }
    pthread_mutex_unlock(&lock);
}
