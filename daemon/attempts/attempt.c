#include "daemon/attempts/attempt.h"

#include "daemon/jobs/drain.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/report.h"
#include "daemon/jobs/watches.h"
#include "daemon/os/crash_point.h"
#include "daemon/os/log.h"
#include "daemon/store/claims.h"
#include "proto/base/clock.h"
#include "proto/base/id_tree.h"

#include <signal.h>

enum { POSTPONEMENT_MS = 500 };

/* Taken inside an executor's lock, and around the store's. It also guards each pool's `lookahead`. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *latest_by_job;
static bool claiming_stopped;

static void release_reference(attempt *self) {
    if (--self->references)
        return;
    fields_free(JOB_FIELDS, &self->spec);
    hook_free(self->before_hook);
    hook_free(self->after_hook);
    pthread_cond_destroy(&self->changed);
    free(self);
}

static void set_phase(attempt *self, attempt_phase phase) {
    pool_lookahead *lookahead = &self->pool->lookahead;
    if (self->phase == PHASE_AHEAD) {
        TAILQ_REMOVE(&lookahead->claims, self, ahead_link);
        lookahead->claim_count--;
    }
    if (phase == PHASE_AHEAD) {
        TAILQ_INSERT_TAIL(&lookahead->claims, self, ahead_link);
        lookahead->claim_count++;
    }
    self->phase = phase;
}

static attempt_phase phase_of(const attempt *self) {
    return self ? self->phase : PHASE_DROPPED;
}

/* Any other claim on the job is an earlier attempt's, whose result a full disk may still be holding up. */
static bool owns_claim(const attempt *self) {
    return self->is_granted || self->inherits_claim;
}

static void grant(void *subject, int64_t was_ahead) {
    attempt *self = subject;
    CRASH_POINT(was_ahead ? "claimed-ahead" : "claim-committed");
    (void)was_ahead;
    pthread_mutex_lock(&lock);
    self->is_granted = true;
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&self->changed);
}

static hook *job_hook(const char *name, const buffer *command, const job_row *job) {
    if (!command->size)
        return NULL;
    hook *call = hook_create(name, command, job->pool, report_job(job, 0));
    hook_describe_job(call, job);
    return call;
}

static void claim(attempt *self, const job_row *job, attempt_phase phase) {
    const pool_settings *settings = &self->pool->settings;
    /* A job is `running` here only if an attempt that never started has left it so. */
    self->number = job->attempt + (job->state != JOB_RUNNING);
    self->uid = job->uid;
    self->is_crontab_line = job->origin == ORIGIN_CRONTAB;
    self->settings = settings->worker;
    self->runs_after_hook = settings->after_execute.size > 0;
    fields_free(JOB_FIELDS, &self->spec);
    store_job_load_spec(job, true, &self->spec, NULL);
    if (!self->spec.interpreter.data)
        buffer_add_text(&self->spec.interpreter, settings->interpreter.data);
    hook_free(self->before_hook);
    job_row about_to_run = *job;
    about_to_run.state = JOB_RUNNING;
    about_to_run.attempt = self->number;
    self->before_hook = job_hook("beforeExecute", &settings->before_execute, &about_to_run);
    if (job->cancel_requested)
        attempts_cancel(job->id);
    store_claim_add(job->id, self->number);
    CRASH_POINT("claim-written");
    store_defer(grant, NULL, self, phase == PHASE_AHEAD);
}

static void note_shown_running(void *subject, int64_t unused) {
    (void)unused;
    ((attempt *)subject)->is_shown_running = true;
}

/* Returns the phase in which it was dropped, or PHASE_DROPPED if there was nothing to drop. */
static attempt_phase drop_unstarted(int64_t job) {
    pthread_mutex_lock(&lock);
    attempt *self = id_tree_find(&latest_by_job, job);
    attempt_phase phase = phase_of(self);
    if (phase == PHASE_ENDED || (phase == PHASE_ASSIGNED && self->is_granted))
        phase = PHASE_DROPPED;
    if (phase != PHASE_DROPPED) {
        set_phase(self, PHASE_DROPPED);
        store_wake(&self->op);
        pthread_cond_signal(&self->changed);
    }
    pthread_mutex_unlock(&lock);
    return phase;
}

/* A job that started now would lose its output. */
static store_status wait_for_room(const attempt *self, const job_row *job) {
    if (!executor_is_paused(self->pool->executor))
        return STORE_LATER;
    if (drop_unstarted(self->job) == PHASE_ASSIGNED)
        executor_restore(self->pool->executor, task_of_job(job));
    return STORE_PARKED;
}

static store_status store_start_of(attempt *self, attempt_phase phase, int64_t started_at) {
    watches_wake(self->job);
    if (self->is_granted && (phase == PHASE_AHEAD || self->is_shown_running))
        return STORE_PARKED;
    job_row job;
    if (!store_job_load(self->job, &job) ||
        (job.state != JOB_QUEUED && !(job.state == JOB_RUNNING && owns_claim(self)))) {
        drop_unstarted(self->job);
        return STORE_PARKED;
    }
    if (!self->is_granted) {
        if (claiming_stopped)
            return STORE_PARKED;
        if (!store_has_disk_space())
            return wait_for_room(self, &job);
        claim(self, &job, phase);
    }
    if (phase == PHASE_ASSIGNED) {
        lifecycle_mark_running(&job, self->number, started_at);
        store_defer(note_shown_running, NULL, self, 0);
        backlog_refill(self->pool);
    }
    return STORE_PARKED;
}

/* Returns the afterExecute hook. It sees this attempt's result, also when the job goes on to another. */
static hook *record_result(job_row *job, int64_t number, const attempt_result *result) {
    job_row ended = *job;
    ended.state = result->outcome;
    ended.attempt = number;
    ended.last = *result;
    store_claim_remove(job->id);
    lifecycle_finish_attempt(job, number, result);
    CRASH_POINT("result-written");
    return job_hook("afterExecute", &pools_find(job->pool)->settings.after_execute, &ended);
}

void attempts_record_result(job_row *job, int64_t number, const attempt_result *result) {
    hook_start_after_commit(record_result(job, number, result));
}

static void store_end_of(attempt *self) {
    job_row job;
    if (!store_job_load(self->job, &job))
        return;
    hook_free(self->after_hook);
    self->after_hook = NULL;
    if (self->runs_after_hook)
        self->after_hook = record_result(&job, self->number, &self->result);
    else
        attempts_record_result(&job, self->number, &self->result);
    backlog_refill(self->pool);
    claim_ahead_top_up(self->pool);
}

static void give_up_claim(const attempt *self) {
    job_row job;
    if (!owns_claim(self) || !store_claim_remove(self->job) || !store_job_load(self->job, &job))
        return;
    lifecycle_mark_unstarted(&job);
    if (job.state == JOB_QUEUED && self->is_postponed) {
        job.ready_at = clock_wall_ms() + POSTPONEMENT_MS;
        lifecycle_advance(&job);
    }
    if (!job_state_has_ended(job.state) && (job.cancel_requested || (self->is_postponed && self->pool->closed)))
        lifecycle_cancel(&job);
}

static store_status store_phase(store_op *op) {
    attempt *self = CONTAINER_OF(op, attempt, op);
    pthread_mutex_lock(&lock);
    if (self->phase == PHASE_RELEASED)
        set_phase(self, PHASE_DROPPED);
    attempt_phase phase = self->phase;
    bool is_superseded = self->is_superseded;
    int64_t started_at = self->started_at;
    pthread_mutex_unlock(&lock);
    if (phase == PHASE_AHEAD || phase == PHASE_ASSIGNED)
        return store_start_of(self, phase, started_at);
    if (phase == PHASE_ENDED)
        store_end_of(self);
    else if (!is_superseded) /* else the claim is the later attempt's */
        give_up_claim(self);
    return STORE_FINISHED;
}

static void on_stored(store_op *op) {
    attempt *self = CONTAINER_OF(op, attempt, op);
    if (self->phase == PHASE_ENDED) {
        CRASH_POINT("result-committed");
        if (self->runner)
            runner_link_free_slot(self->runner, self->slot);
    }
    pthread_mutex_lock(&lock);
    if (!self->is_superseded)
        id_tree_remove(&latest_by_job, self->job);
    self->is_recorded = true;
    pthread_cond_signal(&self->changed);
    release_reference(self);
    pthread_mutex_unlock(&lock);
}

static attempt *create(pool *home, int64_t job, attempt *earlier) {
    if (earlier) {
        earlier->is_superseded = true;
        id_tree_remove(&latest_by_job, job);
    }
    attempt *self = memory_zeroed(sizeof *self);
    self->job = job;
    self->inherits_claim = earlier && earlier->phase == PHASE_DROPPED && owns_claim(earlier);
    self->pool = home;
    self->result = NO_RESULT;
    self->phase = PHASE_RELEASED;
    self->op = (store_op){.run = store_phase, .finished = on_stored};
    self->references = 1;
    self->control_fd = -1;
    self->claimed_at_us = clock_steady_us();
    pthread_cond_init(&self->changed, NULL);
    id_tree_add(&latest_by_job, self);
    return self;
}

void *attempts_on_assigned(void *owner, task given) {
    pool *home = owner;
    pthread_mutex_lock(&lock);
    attempt *self = id_tree_find(&latest_by_job, task_id(given));
    if (phase_of(self) != PHASE_AHEAD && phase_of(self) != PHASE_RELEASED)
        self = create(home, task_id(given), self);
    set_phase(self, PHASE_ASSIGNED);
    self->references++;
    if (!self->is_adopted)
        self->started_at = clock_wall_ms();
    if (self->is_granted && !claim_ahead_runs_low(home))
        store_wake_soon(&self->op);
    else
        store_wake(&self->op);
    pthread_mutex_unlock(&lock);
    return self;
}

bool attempts_on_finished(void *owner, void *work, task_outcome outcome, bool busy) {
    attempt *self = work;
    pthread_mutex_lock(&lock);
    claim_ahead_note_duration(owner, outcome == TASK_COMPLETED ? clock_steady_us() - self->began_at_us : INT32_MAX);
    bool is_wanted = self->phase == PHASE_ASSIGNED;
    if (is_wanted) {
        set_phase(self, outcome == TASK_COMPLETED ? PHASE_ENDED : self->is_postponed ? PHASE_DROPPED : PHASE_RELEASED);
        /* After a success, the next task's claim decides whether a commit is needed now. */
        (busy && self->result.outcome == JOB_SUCCEEDED ? store_wake_soon : store_wake)(&self->op);
    }
    if (!is_wanted || self->is_postponed)
        backlog_note_free_worker(owner);
    release_reference(self);
    pthread_mutex_unlock(&lock);
    drain_look_again();
    return is_wanted;
}

bool attempt_await_claim(attempt *self) {
    pthread_mutex_lock(&lock);
    while (!self->is_granted && self->phase == PHASE_ASSIGNED)
        pthread_cond_wait(&self->changed, &lock);
    bool may_start = self->phase == PHASE_ASSIGNED;
    self->began_at_us = clock_steady_us();
    pthread_mutex_unlock(&lock);
    return may_start;
}

bool attempt_is_cancelled(attempt *self) {
    pthread_mutex_lock(&lock);
    bool is_cancelled = self->is_cancelled;
    pthread_mutex_unlock(&lock);
    return is_cancelled;
}

static void send_control(attempt *self) {
    if (self->control_fd < 0)
        return;
    if (self->is_cancelled)
        wire_try_send(self->control_fd, MESSAGE_CANCEL, NULL, 0);
    if (self->control_is_hook)
        return;
    for (int32_t number = 1; self->pending_signals && number < NSIG; number++)
        if ((self->pending_signals & SIGNAL_BIT(number)) &&
            wire_try_send(self->control_fd, MESSAGE_SIGNAL, &number, sizeof number))
            self->pending_signals &= ~SIGNAL_BIT(number);
}

/* As in the kernel: a signal is pending once, and CONT and the stop signals undo each other. */
static void add_pending_signal(attempt *self, int number) {
    const signal_set stops = SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    self->pending_signals &= ~(number == SIGCONT ? stops : SIGNAL_BIT(number) & stops ? SIGNAL_BIT(SIGCONT) : 0);
    self->pending_signals |= SIGNAL_BIT(number);
}

signal_set attempt_take_signals(attempt *self) {
    pthread_mutex_lock(&lock);
    signal_set taken = self->pending_signals;
    self->pending_signals = 0;
    pthread_mutex_unlock(&lock);
    return taken;
}

void attempt_return_signals(attempt *self, signal_set signals) {
    pthread_mutex_lock(&lock);
    self->pending_signals |= signals;
    pthread_mutex_unlock(&lock);
}

void attempt_route_control(attempt *self, int fd, bool is_hook) {
    pthread_mutex_lock(&lock);
    self->control_fd = fd;
    self->control_is_hook = is_hook;
    send_control(self);
    pthread_mutex_unlock(&lock);
}

void attempt_note_output(attempt *self, const int64_t lengths[STREAM_COUNT]) {
    pthread_mutex_lock(&lock);
    memcpy(self->output_length, lengths, sizeof self->output_length);
    if (self->is_followed)
        store_wake(&self->op);
    self->is_followed = false;
    if (self->pending_signals) /* the runner's socket was full */
        send_control(self);
    pthread_mutex_unlock(&lock);
}

hook *attempt_end_early(attempt *self) {
    pthread_mutex_lock(&lock);
    set_phase(self, PHASE_ENDED);
    store_wake(&self->op);
    while (!self->is_recorded)
        pthread_cond_wait(&self->changed, &lock);
    pthread_mutex_unlock(&lock);
    return self->after_hook;
}

void attempts_claim_ahead(pool *home, const task *next, size_t count) {
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++) {
        if (id_tree_find(&latest_by_job, task_id(next[i])))
            continue;
        attempt *self = create(home, task_id(next[i]), NULL);
        set_phase(self, PHASE_AHEAD);
        store_wake(&self->op);
    }
    pthread_mutex_unlock(&lock);
}

size_t attempts_release_ahead(pool *home, int64_t made_before_us) {
    pthread_mutex_lock(&lock);
    for (attempt *self; (self = TAILQ_FIRST(&home->lookahead.claims)) && self->claimed_at_us < made_before_us;) {
        set_phase(self, PHASE_RELEASED);
        store_wake(&self->op);
        claim_ahead_note_duration(home, INT32_MAX);
    }
    size_t left = home->lookahead.claim_count;
    pthread_mutex_unlock(&lock);
    return left;
}

bool attempts_withdraw(pool *home, task queued) {
    for (;;) {
        bool was_queued = executor_remove(home->executor, queued);
        attempt_phase phase = drop_unstarted(task_id(queued));
        /* Else a worker has handed it back to the queue just now. */
        if (was_queued || phase != PHASE_RELEASED)
            return was_queued || phase == PHASE_ASSIGNED;
    }
}

void attempts_forget_dropped(int64_t job) {
    drop_unstarted(job);
}

void attempts_cancel(int64_t job) {
    pthread_mutex_lock(&lock);
    attempt *self = id_tree_find(&latest_by_job, job);
    if (self) {
        self->is_cancelled = true;
        send_control(self);
    }
    pthread_mutex_unlock(&lock);
}

void attempts_signal(int64_t job, int number) {
    pthread_mutex_lock(&lock);
    attempt *self = id_tree_find(&latest_by_job, job);
    if (phase_of(self) == PHASE_ASSIGNED) {
        add_pending_signal(self, number);
        send_control(self);
    }
    pthread_mutex_unlock(&lock);
}

int64_t attempts_follow(int64_t job, int stream) {
    pthread_mutex_lock(&lock);
    attempt *self = id_tree_find(&latest_by_job, job);
    int64_t length = self ? self->output_length[stream] : 0;
    if (self)
        self->is_followed = true;
    pthread_mutex_unlock(&lock);
    return length;
}

static void add_if_claimed(const void *node, VISIT visit, void *ids) {
    const attempt *self = *(attempt *const *)node;
    if ((visit == postorder || visit == leaf) && self->phase == PHASE_ASSIGNED && store_claim_exists(self->job))
        id_set_add(ids, self->job);
}

void attempts_list_claimed(id_set *out) {
    pthread_mutex_lock(&lock);
    twalk_r(latest_by_job, add_if_claimed, out);
    pthread_mutex_unlock(&lock);
}

void attempts_stop_claiming(void) {
    claiming_stopped = true;
}

void attempts_adopt(const job_row *job, const journal_record *record, runner_link *runner) {
    pool *home = pools_find(job->pool);
    pthread_mutex_lock(&lock);
    attempt *self = create(home, job->id, NULL);
    self->number = record->attempt;
    self->started_at = record->started_at_ms;
    self->spec.output_limit = job->output_limit;
    self->runner = runner;
    self->is_adopted = self->is_granted = true;
    self->is_cancelled = job->cancel_requested;
    pthread_mutex_unlock(&lock);
    if (!executor_adopt(home->executor, task_of_job(job)))
        log_fatal("cannot start a thread for running job %lld; it carries on, for a later start", (long long)job->id);
}
