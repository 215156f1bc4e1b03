#include "daemon/attempts/attempt.h"

#include "daemon/os/crash_point.h"
#include "daemon/os/log.h"
#include "daemon/pools/claim_estimate.h"
#include "proto/base/clock.h"
#include "proto/base/id_tree.h"

#include <pthread.h>

struct attempt {
    attempt_order order; /* first, since the tree finds an attempt by its job */
    attempt_ending ending;
    store_op op;
    task task;

    /* Under the lock. */
    attempt_phase phase;
    claim_state claim;
    buffer demand; /* once a worker has had it */
    attempt_control control;
    int references;
    bool is_followed;
    int64_t output_length[STREAM_COUNT];
    int64_t created_at_us;
    int64_t began_at_us;
    int64_t started_at;
    pthread_cond_t changed;
    TAILQ_ENTRY(attempt) ahead_link;
};

/* A pool's attempts in PHASE_AHEAD, the oldest first. Under the lock. */
typedef struct {
    TAILQ_HEAD(, attempt) attempts;
    size_t count;
} ahead_list;

static void on_pool_event(pool *subject, void *part, pool_event event);

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *latest_by_job;
static attempt_recorder *recorder;
static pool_observer observer = {.notify = on_pool_event, .part_size = sizeof(ahead_list)};

void attempts_init(attempt_recorder *record) {
    recorder = record;
    pool_add_observer(&observer);
}

attempt_order *attempt_order_of(attempt *self) {
    return &self->order;
}

attempt_ending *attempt_ending_of(attempt *self) {
    return &self->ending;
}

static ahead_list *ahead_of(const pool *home) {
    return pool_part(home, &observer);
}

static attempt *latest_of(int64_t job) {
    return id_tree_find(&latest_by_job, job);
}

/* Nothing else changes a phase. */
static void apply(attempt *self, attempt_event event) {
    attempt_phase next = attempt_phase_after(self->phase, event);
    if (next == PHASE_NONE)
        log_fatal("internal error: event %d in phase %d of an attempt of job %lld", event, self->phase,
                  (long long)self->order.job);
    if (self->phase == PHASE_AHEAD && next != PHASE_AHEAD) {
        ahead_list *ahead = ahead_of(self->order.pool);
        TAILQ_REMOVE(&ahead->attempts, self, ahead_link);
        ahead->count--;
    }
    self->phase = next;
}

static void release(attempt *self) {
    if (--self->references)
        return;
    pool_release(self->order.pool);
    fields_free(JOB_FIELDS, &self->order.spec);
    buffer_free(&self->order.granted);
    buffer_free(&self->order.pam_service);
    buffer_free(&self->order.limits);
    free(self->order.mailed);
    buffer_free(&self->demand);
    hook_free(self->order.before_hook);
    hook_free(self->ending.after_hook);
    pthread_cond_destroy(&self->changed);
    free(self);
}

static void copy(buffer *to, const char *data, size_t size) {
    buffer_free(to);
    if (size)
        buffer_add(to, data, size);
}

static store_status sync_with_database(store_op *op) {
    attempt *self = CONTAINER_OF(op, attempt, op);
    pthread_mutex_lock(&lock);
    apply(self, ATTEMPT_SYNC);
    attempt_view view = {self->phase, self->claim, latest_of(self->order.job) == self, self->started_at, {0}};
    copy(&view.granted, self->order.granted.data, self->order.granted.size);
    pthread_mutex_unlock(&lock);
    store_status status = recorder(self, &view);
    buffer_free(&view.granted);
    return status;
}

static void close_attempt(store_op *op) {
    attempt *self = CONTAINER_OF(op, attempt, op);
    pthread_mutex_lock(&lock);
    if (self->phase == PHASE_ENDED) {
        CRASH_POINT("result-committed");
        if (self->ending.runner)
            runner_link_free_slot(self->ending.runner, self->ending.place.slot);
    }
    if (latest_of(self->order.job) == self)
        id_tree_remove(&latest_by_job, self->order.job);
    apply(self, ATTEMPT_CLOSE);
    pthread_cond_signal(&self->changed);
    release(self);
    pthread_mutex_unlock(&lock);
}

void attempt_note_stored(void *subject, int64_t claim) {
    attempt *self = subject;
    pthread_mutex_lock(&lock);
    if (self->claim < CLAIM_HELD) {
        CRASH_POINT(self->phase == PHASE_AHEAD ? "claimed-ahead" : "claim-committed");
        apply(self, ATTEMPT_CLAIM_STORED);
    }
    self->claim = (claim_state)claim;
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&self->changed);
}

static attempt *create(pool *home, task given, attempt_phase phase) {
    attempt *self = memory_zeroed(sizeof *self);
    self->order = (attempt_order){.job = task_id(given), .pool = pool_retain(home)};
    self->ending.result = NO_RESULT;
    self->op = (store_op){.run = sync_with_database, .finished = close_attempt};
    self->task = given;
    self->phase = phase;
    self->references = 1;
    self->created_at_us = clock_steady_us();
    pthread_cond_init(&self->changed, NULL);
    id_tree_add(&latest_by_job, self);
    return self;
}

/* `earlier` may be NULL. If it has ended, its claim stays its own, since a full disk may be holding up its result. */
static attempt *create_after(const attempt *earlier, pool *home, task given) {
    INVARIANT(!earlier || !attempt_phase_has_worker(earlier->phase));
    id_tree_remove(&latest_by_job, task_id(given));
    attempt *self = create(home, given, PHASE_RELEASED);
    if (earlier && earlier->phase != PHASE_ENDED && earlier->claim != CLAIM_NONE)
        self->claim = CLAIM_INHERITED;
    return self;
}

void *attempts_on_assigned(void *owner, const assignment *given) {
    pool *home = owner;
    pthread_mutex_lock(&lock);
    attempt *self = latest_of(task_id(given->task));
    if (!self || attempt_phase_after(self->phase, ATTEMPT_ASSIGN) == PHASE_NONE)
        self = create_after(self, home, given->task);
    copy(&self->demand, given->demand->data, given->demand->size);
    copy(&self->order.granted, given->granted, given->granted ? strlen(given->granted) : 0);
    self->order.job_slot = given->slot;
    if (self->phase != PHASE_ADOPTED)
        self->started_at = clock_wall_ms();
    apply(self, ATTEMPT_ASSIGN);
    if (self->claim >= CLAIM_HELD)
        apply(self, ATTEMPT_CLAIM_STORED);
    self->references++;
    bool can_wait = self->phase == PHASE_ACTIVE && !claim_estimate_runs_low(home, ahead_of(home)->count);
    (can_wait ? store_wake_soon : store_wake)(&self->op);
    pthread_mutex_unlock(&lock);
    return self;
}

bool attempts_on_finished(void *owner, void *work, task_outcome outcome, bool busy) {
    static const attempt_event events[] = {
        [TASK_COMPLETED] = ATTEMPT_COMPLETE, [TASK_RETURNED] = ATTEMPT_HAND_BACK, [TASK_WITHDRAWN] = ATTEMPT_POSTPONE};
    attempt *self = work;
    pthread_mutex_lock(&lock);
    if (outcome == TASK_COMPLETED)
        claim_estimate_note_duration(owner, clock_steady_us() - self->began_at_us);
    else
        claim_estimate_reset(owner);
    bool is_wanted = attempt_phase_has_worker(self->phase);
    apply(self, events[outcome]);
    /* After a success, the next task's claim decides whether a commit is needed now. */
    if (is_wanted)
        (busy && self->ending.result.outcome == JOB_SUCCEEDED ? store_wake_soon : store_wake)(&self->op);
    release(self);
    pthread_mutex_unlock(&lock);
    if (!is_wanted || outcome == TASK_WITHDRAWN)
        pool_notify(owner, POOL_TASK_RETURNED);
    pool_notify(owner, POOL_TASK_FINISHED);
    return is_wanted;
}

bool attempt_await_claim(attempt *self) {
    pthread_mutex_lock(&lock);
    while (self->phase == PHASE_CLAIMING)
        pthread_cond_wait(&self->changed, &lock);
    bool may_start = self->phase == PHASE_ACTIVE;
    self->began_at_us = clock_steady_us();
    pthread_mutex_unlock(&lock);
    return may_start;
}

bool attempt_is_cancelled(attempt *self) {
    pthread_mutex_lock(&lock);
    bool is_cancelled = self->control.is_cancelled;
    pthread_mutex_unlock(&lock);
    return is_cancelled;
}

signal_set attempt_take_signals(attempt *self) {
    pthread_mutex_lock(&lock);
    signal_set taken = self->control.pending_signals;
    self->control.pending_signals = 0;
    pthread_mutex_unlock(&lock);
    return taken;
}

void attempt_return_signals(attempt *self, signal_set signals) {
    pthread_mutex_lock(&lock);
    self->control.pending_signals |= signals;
    pthread_mutex_unlock(&lock);
}

void attempt_route_control(attempt *self, control_target target, int fd, int64_t runner_id) {
    pthread_mutex_lock(&lock);
    self->control.target = target;
    self->control.fd = fd;
    self->control.runner_id = runner_id;
    self->control.must_tell_frozen = self->control.must_tell_frozen || self->control.is_frozen;
    control_send(&self->control);
    pthread_mutex_unlock(&lock);
}

void attempt_set_place(attempt *self, side_place place) {
    pthread_mutex_lock(&lock);
    self->ending.place = place;
    pthread_mutex_unlock(&lock);
}

void attempt_note_output(attempt *self, const int64_t lengths[STREAM_COUNT]) {
    pthread_mutex_lock(&lock);
    memcpy(self->output_length, lengths, sizeof self->output_length);
    if (self->is_followed)
        store_wake(&self->op);
    self->is_followed = false;
    if (self->control.pending_signals || self->control.must_tell_frozen) /* the runner's socket was full */
        control_send(&self->control);
    pthread_mutex_unlock(&lock);
}

void attempt_end_and_wait(attempt *self) {
    pthread_mutex_lock(&lock);
    apply(self, ATTEMPT_COMPLETE);
    store_wake(&self->op);
    while (self->phase != PHASE_CLOSED)
        pthread_cond_wait(&self->changed, &lock);
    pthread_mutex_unlock(&lock);
}

void attempts_claim_ahead(pool *home, const task *next, size_t count) {
    ahead_list *ahead = ahead_of(home);
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++) {
        if (latest_of(task_id(next[i])))
            continue;
        attempt *self = create(home, next[i], PHASE_AHEAD);
        TAILQ_INSERT_TAIL(&ahead->attempts, self, ahead_link);
        ahead->count++;
        store_wake(&self->op);
    }
    pthread_mutex_unlock(&lock);
}

static size_t end_claims_ahead(pool *home, int64_t made_before_us, attempt_event event) {
    ahead_list *ahead = ahead_of(home);
    pthread_mutex_lock(&lock);
    for (attempt *self; (self = TAILQ_FIRST(&ahead->attempts)) && self->created_at_us < made_before_us;) {
        apply(self, event);
        store_wake(&self->op);
        claim_estimate_reset(home);
    }
    size_t left = ahead->count;
    pthread_mutex_unlock(&lock);
    return left;
}

size_t attempts_expire_ahead(pool *home, int64_t made_before_us) {
    return end_claims_ahead(home, made_before_us, ATTEMPT_EXPIRE);
}

/* Returns the phase in which it found the attempt. */
static attempt_phase withdraw_attempt(int64_t job) {
    pthread_mutex_lock(&lock);
    attempt *self = latest_of(job);
    attempt_phase before = self ? self->phase : PHASE_NONE;
    if (self)
        apply(self, ATTEMPT_WITHDRAW);
    if (self && self->phase != before) {
        store_wake(&self->op);
        pthread_cond_signal(&self->changed);
    }
    pthread_mutex_unlock(&lock);
    return before;
}

bool attempts_drop(int64_t job) {
    return withdraw_attempt(job) == PHASE_CLAIMING;
}

void attempts_return_to_queue(int64_t job) {
    pthread_mutex_lock(&lock);
    const attempt *self = latest_of(job);
    buffer demand = {0};
    if (self)
        copy(&demand, self->demand.data, self->demand.size);
    pthread_mutex_unlock(&lock);
    /* Only the store thread closes an attempt, so it is still there. */
    if (self && attempts_drop(job))
        executor_restore(pool_executor(self->order.pool), self->task, &demand, false);
    buffer_free(&demand);
}

bool attempts_withdraw(pool *home, task queued, const buffer *demand) {
    for (;;) {
        bool was_queued = executor_remove(pool_executor(home), queued, demand);
        attempt_phase phase = withdraw_attempt(task_id(queued));
        /* Else a worker has handed it back to the queue just now. */
        if (was_queued || phase != PHASE_RELEASED)
            return was_queued || phase == PHASE_CLAIMING;
    }
}

void attempts_cancel(int64_t job) {
    pthread_mutex_lock(&lock);
    attempt *self = latest_of(job);
    if (self) {
        self->control.is_cancelled = true;
        control_send(&self->control);
    }
    pthread_mutex_unlock(&lock);
}

void attempts_signal(int64_t job, int number) {
    pthread_mutex_lock(&lock);
    attempt *self = latest_of(job);
    if (self && attempt_phase_has_worker(self->phase)) {
        control_add_signal(&self->control, number);
        control_send(&self->control);
    }
    pthread_mutex_unlock(&lock);
}

void attempts_freeze(int64_t job, bool is_frozen) {
    pthread_mutex_lock(&lock);
    attempt *self = latest_of(job);
    if (self) {
        self->control.is_frozen = is_frozen;
        self->control.must_tell_frozen = true;
        control_send(&self->control);
    }
    pthread_mutex_unlock(&lock);
}

static attempt_control control_of(int64_t job) {
    pthread_mutex_lock(&lock);
    const attempt *self = latest_of(job);
    attempt_control control = self ? self->control : (attempt_control){0};
    pthread_mutex_unlock(&lock);
    return control;
}

bool attempts_can_freeze(int64_t job) {
    return !control_of(job).cannot_freeze;
}

int64_t attempts_runner_of(int64_t job) {
    return control_of(job).runner_id;
}

side_place attempts_place_of(int64_t job) {
    pthread_mutex_lock(&lock);
    const attempt *self = latest_of(job);
    side_place place = self ? self->ending.place : (side_place){0};
    pthread_mutex_unlock(&lock);
    return place;
}

int64_t attempts_follow(int64_t job, int stream) {
    pthread_mutex_lock(&lock);
    attempt *self = latest_of(job);
    int64_t length = self ? self->output_length[stream] : 0;
    if (self)
        self->is_followed = true;
    pthread_mutex_unlock(&lock);
    return length;
}

typedef struct {
    const pool *pool; /* NULL for all */
    task_queue found;
} assigned_search;

static void add_if_assigned(const void *node, VISIT visit, void *subject) {
    const attempt *self = *(attempt *const *)node;
    assigned_search *search = subject;
    if ((visit == postorder || visit == leaf) && attempt_phase_has_worker(self->phase) &&
        (!search->pool || search->pool == self->order.pool))
        task_queue_add(&search->found, self->task);
}

static task_queue find_assigned(const pool *home) {
    assigned_search search = {.pool = home};
    pthread_mutex_lock(&lock);
    twalk_r(latest_by_job, add_if_assigned, &search);
    pthread_mutex_unlock(&lock);
    return search.found;
}

void attempts_list_assigned(id_set *out) {
    task_queue found = find_assigned(NULL);
    while (found.size)
        id_set_add(out, task_id(task_queue_take(&found)));
    task_queue_clear(&found);
}

/* The pool may have given these to workers only because of the change that was undone. */
static void return_unclaimed_to_queue(pool *home) {
    task_queue found = find_assigned(home);
    while (found.size)
        attempts_return_to_queue(task_id(task_queue_take(&found)));
    task_queue_clear(&found);
}

static void on_pool_event(pool *subject, void *part, pool_event event) {
    if (event == POOL_CREATED)
        TAILQ_INIT(&((ahead_list *)part)->attempts);
    /* They carry the old settings, and would let a job start before the change is stored. */
    if (event == POOL_CHANGING)
        end_claims_ahead(subject, INT64_MAX, ATTEMPT_WITHDRAW);
    if (event == POOL_CHANGE_UNDONE)
        return_unclaimed_to_queue(subject);
}

void attempts_adopt(pool *home, const job_row *job, const char *log_tag, const journal_record *record,
                    const assignment *held, runner_link *runner, const side_place *place) {
    pthread_mutex_lock(&lock);
    attempt *self = create(home, task_of_job(job), PHASE_ADOPTED);
    self->order.number = record->attempt;
    self->order.spec.output_limit = job->output_limit;
    self->order.adopted_from = runner;
    snprintf(self->order.log_tag, sizeof self->order.log_tag, "%s", log_tag);
    self->ending.place = *place;
    self->order.uid = job->uid;
    self->started_at = value_or(job->last.started_at, record->started_at_ms);
    self->claim = CLAIM_HELD;
    self->control.is_cancelled = job->cancel_requested;
    /* The last daemon may have stored a pause or its end, and not have passed it on. */
    self->control.must_tell_frozen = record->flags & RECORD_CAN_FREEZE;
    self->control.cannot_freeze = !self->control.must_tell_frozen;
    self->control.is_frozen = job->paused;
    pthread_mutex_unlock(&lock);
    if (!executor_adopt(pool_executor(home), held))
        log_fatal("cannot start a thread for running job %lld; it carries on, for a later start", (long long)job->id);
}
