#include "daemon/executor/executor.h"

#include "daemon/executor/admission.h"
#include "daemon/model/outlook.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/needs.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/queue.h>

enum { WORKER_STACK = 256 * 1024 };

/* Whoever holds the lock decides what a worker does next, and its thread only follows. So the stats are exact as soon
 * as a call returns, however late the thread wakes. */
typedef struct worker {
    executor *pool;
    enum { WORKER_IDLE, WORKER_BUSY, WORKER_RETIRED } state;
    bool is_prestarted;
    grant *current;
    void *work;
    int64_t idle_since_ms;
    pthread_cond_t changed;
    LIST_ENTRY(worker) idle_link;
} worker;

struct executor {
    char name[16];
    const executor_callbacks *callbacks;
    void *owner;

    pthread_cond_t threads_gone;
    executor_settings settings;
    executor_stats stats;
    scheduler_pool place;
    task_queue in_line;       /* those of the scheduler's tasks that do not count as queued */
    LIST_HEAD(, worker) idle; /* the most recently busy first, so that spare workers reach their keep-alive */
    int64_t threads;
    int64_t lent;
    unsigned pause_reasons;
    int64_t ceiling; /* on workers, while the system is short of threads or processes */
    int64_t ceiling_step;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static scheduler shared;
static int suspensions;
static int64_t workers_that_ask;
static _Thread_local worker *this_worker;

static executor *executor_at(const scheduler_pool *place) {
    return CONTAINER_OF(place, executor, place);
}

static int64_t plus_lent(const executor *self, int64_t size) {
    return size > INT64_MAX - self->lent ? INT64_MAX : size + self->lent;
}

static pool_load load_of(const executor *self) {
    return (pool_load){.core_size = plus_lent(self, self->settings.core_size),
                       .maximum_size = plus_lent(self, self->settings.maximum_size),
                       .queue_capacity = self->settings.queue_capacity,
                       .eager = self->settings.eager,
                       .paused = self->pause_reasons != 0,
                       .workers = self->stats.pool_size,
                       .idle_workers = self->stats.pool_size - self->stats.active_count,
                       .queued = (int64_t)(self->place.size - self->in_line.size),
                       .in_line = (int64_t)self->in_line.size};
}

static bool has_free_worker(const scheduler_pool *place) {
    const executor *self = executor_at(place);
    pool_load load = load_of(self);
    return load.idle_workers || (load.workers < self->ceiling && admission_wants_worker(&load));
}

/* To the first idle worker. */
static void assign(executor *self, grant *given) {
    buffer told = {0};
    bool hides_cpu = self->settings.implies_cpu && needs_amount(demand_needs(&given->demand), CPUS) == UNSET;
    needs_add_without(&told, given->held.text.data, hides_cpu ? CPUS : "");
    assignment made = {given->task, &given->demand, told.data, given->slot};
    worker *idle = LIST_FIRST(&self->idle);
    LIST_REMOVE(idle, idle_link);
    idle->state = WORKER_BUSY;
    idle->current = given;
    idle->work = self->callbacks->assigned ? self->callbacks->assigned(self->owner, &made) : NULL;
    self->stats.active_count++;
    pthread_cond_signal(&idle->changed);
    buffer_free(&told);
}

static void start(queued_task started) {
    executor *self = executor_at(started.pool);
    task_queue_remove(&self->in_line, started.task);
    assign(self, scheduler_start(&shared, started));
}

static void make_idle(executor *self, worker *freed) {
    freed->state = WORKER_IDLE;
    freed->idle_since_ms = clock_steady_ms();
    LIST_INSERT_HEAD(&self->idle, freed, idle_link);
}

static void retire(executor *self, worker *idle) {
    LIST_REMOVE(idle, idle_link);
    idle->state = WORKER_RETIRED;
    self->stats.pool_size--;
    workers_that_ask -= self->callbacks->may_grow != NULL;
    pthread_cond_signal(&idle->changed);
}

static void hold_growth(executor *self) {
    if (self->ceiling == INT64_MAX)
        self->callbacks->starved(self->owner);
    self->ceiling = self->stats.pool_size;
    self->ceiling_step = 1;
}

static void *work_until_retired(void *argument);

/* The new worker is idle, at the head of the list. */
static bool start_thread(executor *self, bool is_prestarted) {
    worker *started = memory_zeroed(sizeof *started);
    started->pool = self;
    started->is_prestarted = is_prestarted;
    pthread_cond_init(&started->changed, NULL);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, WORKER_STACK);
    pthread_t thread;
    int failure = pthread_create(&thread, &attributes, work_until_retired, started);
    pthread_attr_destroy(&attributes);
    if (failure) {
        free(started);
        hold_growth(self);
        return false;
    }
    make_idle(self, started);
    self->threads++;
    self->stats.pool_size++;
    workers_that_ask += self->callbacks->may_grow != NULL;
    self->stats.largest_pool_size = MAX(self->stats.largest_pool_size, self->stats.pool_size);
    return true;
}

static bool start_worker(executor *self, bool is_prestarted) {
    if (self->stats.pool_size >= self->ceiling)
        return false;
    if (!self->stats.pool_size || !self->callbacks->may_grow || self->callbacks->may_grow(workers_that_ask))
        return start_thread(self, is_prestarted);
    hold_growth(self);
    return false;
}

/* What frees a resource in one pool may start a task in another. `changed` may be NULL. */
static void start_what_can(scheduler_pool *changed) {
    for (queued_task next; !suspensions && scheduler_choose(&shared, changed, &next);)
        if (!LIST_EMPTY(&executor_at(next.pool)->idle) || start_worker(executor_at(next.pool), false))
            start(next);
}

/* Brings workers and run state in line with the queue and the settings. */
static void settle(executor *self) {
    while (!LIST_EMPTY(&self->idle) && self->stats.pool_size > plus_lent(self, self->settings.maximum_size))
        retire(self, LIST_FIRST(&self->idle));
    start_what_can(&self->place);
    if (self->stats.state == EXECUTOR_RUNNING || self->stats.state >= EXECUTOR_TIDYING)
        return;
    while (!LIST_EMPTY(&self->idle))
        retire(self, LIST_FIRST(&self->idle));
    if (!self->stats.pool_size && !self->place.size)
        self->stats.state = self->callbacks->tidy(self->owner) ? EXECUTOR_TERMINATED : EXECUTOR_TIDYING;
}

static void settle_and_unlock(executor *self) {
    settle(self);
    pthread_mutex_unlock(&lock);
}

static void wait_for_task(executor *self, worker *me) {
    int64_t deadline_ms = me->idle_since_ms + self->settings.keep_alive_ms;
    struct timespec deadline = clock_timespec(deadline_ms * 1000);
    if (!self->settings.core_times_out && self->stats.pool_size <= plus_lent(self, self->settings.core_size))
        pthread_cond_wait(&me->changed, &lock);
    else if (clock_steady_ms() < deadline_ms)
        pthread_cond_clockwait(&me->changed, &lock, CLOCK_MONOTONIC, &deadline);
    else
        retire(self, me);
}

static void finish_task(executor *self, worker *me, task_outcome outcome) {
    self->stats.active_count--;
    self->stats.completed_count += outcome == TASK_COMPLETED;
    make_idle(self, me);
    if (outcome == TASK_RETURNED) {
        retire(self, me);
        hold_growth(self);
    }
    queues_release(&shared, me->current);
    queued_task next;
    bool busy = me->state == WORKER_IDLE && self->stats.pool_size <= plus_lent(self, self->settings.maximum_size) &&
                scheduler_choose(&shared, &self->place, &next) && next.pool == &self->place;
    bool is_wanted = !self->callbacks->finished || self->callbacks->finished(self->owner, me->work, outcome, busy);
    if (outcome == TASK_RETURNED && is_wanted)
        queues_add(&shared, &self->place, me->current->task, &me->current->demand);
    queues_finish(&shared, me->current);
}

static void *work_until_retired(void *argument) {
    worker *me = this_worker = argument;
    executor *self = me->pool;
    void *local = NULL;
    prctl(PR_SET_NAME, self->name);
    if (me->is_prestarted && self->callbacks->prepare)
        self->callbacks->prepare(self->owner, &local);
    pthread_mutex_lock(&lock);
    while (me->state != WORKER_RETIRED) {
        if (me->state == WORKER_IDLE) {
            wait_for_task(self, me);
        } else {
            pthread_mutex_unlock(&lock);
            task_outcome outcome = self->callbacks->run(self->owner, me->work, &local);
            pthread_mutex_lock(&lock);
            finish_task(self, me, outcome);
        }
        settle(self);
    }
    pthread_mutex_unlock(&lock);
    if (local)
        self->callbacks->retired(self->owner, local);
    pthread_cond_destroy(&me->changed);
    free(me);

    pthread_mutex_lock(&lock);
    if (!--self->threads)
        pthread_cond_signal(&self->threads_gone);
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void take_settings(executor *self, const executor_settings *settings) {
    buffer defaults = {0};
    needs_merge(&defaults, settings->implies_cpu ? CPUS "=1" : NULL, settings->needs);
    self->settings = *settings;
    self->settings.needs = NULL;
    self->place.is_strict = settings->is_strict;
    self->place.takes_turns = settings->takes_turns;
    self->place.most_for_each_user = settings->most_for_each_user;
    scheduler_set_defaults(&shared, &self->place, defaults.data);
    buffer_free(&defaults);
}

executor *executor_create(const char *name, const executor_settings *settings, const executor_callbacks *callbacks,
                          void *owner) {
    executor *self = memory_zeroed(sizeof *self);
    snprintf(self->name, sizeof self->name, "%s", name);
    self->callbacks = callbacks;
    self->owner = owner;
    self->ceiling = INT64_MAX;
    self->place.has_free_worker = has_free_worker;
    pthread_cond_init(&self->threads_gone, NULL);
    pthread_mutex_lock(&lock);
    queues_add_pool(&shared, &self->place);
    take_settings(self, settings);
    pthread_mutex_unlock(&lock);
    return self;
}

void executor_join(executor *self) {
    pthread_mutex_lock(&lock);
    while (self->threads)
        pthread_cond_wait(&self->threads_gone, &lock);
    pthread_mutex_unlock(&lock);
}

void executor_destroy(executor *self) {
    executor_join(self);
    pthread_cond_destroy(&self->threads_gone);
    pthread_mutex_lock(&lock);
    scheduler_remove_pool(&shared, &self->place);
    pthread_mutex_unlock(&lock);
    task_queue_clear(&self->in_line);
    free(self);
}

static void remove_queued(queued_task removed) {
    task_queue_remove(&executor_at(removed.pool)->in_line, removed.task);
    scheduler_remove(&shared, removed);
}

static void hand_out(queued_task removed, removed_task *out) {
    *out = (removed_task){.task = removed.task};
    if (removed.lane->demand.size)
        buffer_add(&out->demand, removed.lane->demand.data, removed.lane->demand.size);
    remove_queued(removed);
}

static submit_result admit(executor *self, task admitted, const buffer *demand, bool can_wait) {
    if (self->stats.state != EXECUTOR_RUNNING)
        return SUBMIT_SHUTDOWN;
    pool_load load = load_of(self);
    admission decision = admission_decide(&load);
    /* When all workers are busy, so are their implied cpus. That must not spare a plain task the policy. */
    if (decision == ADMIT_FULL && self->settings.implies_cpu && !self->settings.most_for_each_user &&
        demand_is_plain(demand) && lanes_locks_are_free(&shared.supplies, demand))
        return SUBMIT_NO_ROOM;
    queued_task added = queues_add(&shared, &self->place, admitted, demand);
    if (decision != ADMIT_QUEUE && !scheduler_may_start(&shared, added))
        decision = admission_decide_held_back(&load, can_wait);
    if (decision == ADMIT_IDLE_WORKER || (decision == ADMIT_NEW_WORKER && start_worker(self, false)))
        start(added);
    else if (decision == ADMIT_IN_LINE)
        task_queue_add(&self->in_line, admitted);
    else if (decision == ADMIT_FULL)
        remove_queued(added);
    return decision == ADMIT_FULL ? SUBMIT_NO_ROOM : decision == ADMIT_IN_LINE ? SUBMIT_IN_LINE : SUBMIT_ACCEPTED;
}

static submit_result displace_own(executor *self, task submitted, const buffer *demand, removed_task *displaced) {
    const user_queue *own = queues_of_user(&self->place, demand_user(demand));
    if (!own || !own->lanes.size)
        return SUBMIT_DISCARDED;
    lane *victim = lanes_find_victim(&own->lanes);
    hand_out((queued_task){&self->place, victim, victim->node.own.victim}, displaced);
    queues_add(&shared, &self->place, submitted, demand);
    return SUBMIT_DISPLACED;
}

static submit_result apply_policy(executor *self, task submitted, const buffer *demand, removed_task *displaced) {
    switch (self->settings.policy) {
    case POLICY_CALLER_RUNS:
        return SUBMIT_CALLER_RUNS;
    case POLICY_DISCARD:
        return SUBMIT_DISCARDED;
    case POLICY_BLOCK:
        return SUBMIT_NO_ROOM;
    case POLICY_DISCARD_OLDEST:
        return displace_own(self, submitted, demand, displaced);
    default:
        return SUBMIT_REJECTED;
    }
}

submit_result executor_submit(executor *self, task submitted, const buffer *demand, removed_task *displaced) {
    pthread_mutex_lock(&lock);
    submit_result result = admit(self, submitted, demand, false);
    if (result == SUBMIT_NO_ROOM)
        result = apply_policy(self, submitted, demand, displaced);
    self->stats.rejected_count += submit_result_is_rejection(result);
    settle_and_unlock(self);
    return result;
}

submit_result executor_offer(executor *self, task offered, const buffer *demand, bool can_wait) {
    pthread_mutex_lock(&lock);
    submit_result result = admit(self, offered, demand, can_wait);
    settle_and_unlock(self);
    return result;
}

task executor_promote(executor *self) {
    pthread_mutex_lock(&lock);
    task promoted = self->in_line.size && load_of(self).queued < self->settings.queue_capacity
                        ? task_queue_take(&self->in_line)
                        : NO_TASK;
    pthread_mutex_unlock(&lock);
    return promoted;
}

void executor_demote(executor *self, task demoted, const buffer *demand) {
    pthread_mutex_lock(&lock);
    if (queues_find(&self->place, demoted, demand, &(queued_task){0}) && !task_queue_contains(&self->in_line, demoted))
        task_queue_add(&self->in_line, demoted);
    pthread_mutex_unlock(&lock);
}

void executor_restore(executor *self, task restored, const buffer *demand, bool is_in_line) {
    pthread_mutex_lock(&lock);
    queues_add(&shared, &self->place, restored, demand);
    if (is_in_line)
        task_queue_add(&self->in_line, restored);
    settle_and_unlock(self);
}

bool executor_adopt(executor *self, const assignment *adopted) {
    pthread_mutex_lock(&lock);
    buffer held = {0};
    needs_merge(&held, self->settings.implies_cpu ? CPUS "=1" : NULL, adopted->granted);
    bool started = start_thread(self, false);
    if (started)
        assign(self, scheduler_adopt(&shared, &self->place, adopted->task, adopted->demand, held.data, adopted->slot));
    buffer_free(&held);
    pthread_mutex_unlock(&lock);
    return started;
}

bool executor_remove(executor *self, task removed, const buffer *demand) {
    pthread_mutex_lock(&lock);
    queued_task place;
    bool found = queues_find(&self->place, removed, demand, &place);
    if (found)
        remove_queued(place);
    settle_and_unlock(self);
    return found;
}

bool executor_remove_first(executor *self, removed_task *out) {
    pthread_mutex_lock(&lock);
    lane *first = queues_first(&self->place, NULL);
    if (first)
        hand_out((queued_task){&self->place, first, first->node.head}, out);
    settle_and_unlock(self);
    return first != NULL;
}

size_t executor_peek(executor *self, task *out, size_t limit) {
    task_queue next = {0};
    pthread_mutex_lock(&lock);
    if (!self->pause_reasons)
        outlook_guess_next(&shared, &self->place, limit, &next);
    size_t count = 0;
    for (size_t i = 0, guessed = task_queue_peek(&next, out, limit); i < guessed; i++)
        if (!task_queue_contains(&self->in_line, out[i]))
            out[count++] = out[i];
    pthread_mutex_unlock(&lock);
    task_queue_clear(&next);
    return count;
}

static pool_load current_load(executor *self) {
    pthread_mutex_lock(&lock);
    pool_load load = load_of(self);
    pthread_mutex_unlock(&lock);
    return load;
}

bool executor_has_room(executor *self) {
    pool_load load = current_load(self);
    return admission_decide(&load) != ADMIT_FULL;
}

bool executor_is_held_back(executor *self) {
    pool_load load = current_load(self);
    return load.queued + load.in_line && load.queued >= load.queue_capacity && admission_decide(&load) != ADMIT_FULL;
}

bool executor_is_paused(executor *self) {
    pthread_mutex_lock(&lock);
    bool is_paused = self->pause_reasons != 0;
    pthread_mutex_unlock(&lock);
    return is_paused;
}

void executor_configure(executor *self, const executor_settings *settings) {
    pthread_mutex_lock(&lock);
    const executor_settings *old = &self->settings;
    /* In these cases the JDK interrupts idle workers, which then wait a whole keep-alive again. */
    bool starts_over = settings->keep_alive_ms < old->keep_alive_ms ||
                       (settings->core_times_out && !old->core_times_out) ||
                       (settings->core_size != old->core_size && settings->core_size < self->stats.pool_size);
    take_settings(self, settings);
    worker *idle;
    LIST_FOREACH (idle, &self->idle, idle_link) {
        if (starts_over)
            idle->idle_since_ms = clock_steady_ms();
        pthread_cond_signal(&idle->changed);
    }
    settle_and_unlock(self);
}

int64_t executor_prestart(executor *self) {
    pthread_mutex_lock(&lock);
    int64_t started = 0;
    while (self->stats.state == EXECUTOR_RUNNING && self->stats.pool_size < self->settings.core_size &&
           start_worker(self, true))
        started++;
    settle_and_unlock(self);
    return started;
}

void executor_pause(executor *self, unsigned reasons, bool paused) {
    pthread_mutex_lock(&lock);
    self->pause_reasons = paused ? self->pause_reasons | reasons : self->pause_reasons & ~reasons;
    self->place.is_paused = self->pause_reasons != 0;
    settle_and_unlock(self);
}

void executor_release_grant(void) {
    queues_release(executors_lock(), this_worker->current);
    executors_unlock();
}

bool executor_note_start(void) {
    if (!this_worker->current->is_paced)
        return false;
    queues_note_start(executors_lock(), this_worker->current, clock_steady_us());
    executors_unlock();
    return true;
}

void executor_lend(executor *self, int64_t id, bool lends) {
    pthread_mutex_lock(&lock);
    self->lent += lends ? 1 : -1;
    queues_lend(&shared, &self->place, id, lends);
    if (!LIST_EMPTY(&self->idle))
        pthread_cond_signal(&LIST_FIRST(&self->idle)->changed); /* it may be above the core size now */
    settle_and_unlock(self);
}

void executor_retry_growth(executor *self) {
    pthread_mutex_lock(&lock);
    if (self->ceiling != INT64_MAX) {
        self->ceiling += self->ceiling_step;
        self->ceiling_step *= 2;
        settle(self);
        if (self->stats.pool_size < self->ceiling)
            self->ceiling = INT64_MAX;
        else
            self->callbacks->starved(self->owner);
    }
    pthread_mutex_unlock(&lock);
}

void executor_shutdown(executor *self) {
    pthread_mutex_lock(&lock);
    self->stats.state = MAX(self->stats.state, EXECUTOR_SHUTDOWN);
    settle_and_unlock(self);
}

void executor_shutdown_now(executor *self) {
    pthread_mutex_lock(&lock);
    self->stats.state = MAX(self->stats.state, EXECUTOR_STOP);
    settle_and_unlock(self);
}

static bool move_state(executor *self, run_state from, run_state to) {
    pthread_mutex_lock(&lock);
    bool moved = self->stats.state == from;
    if (moved)
        self->stats.state = to;
    pthread_mutex_unlock(&lock);
    return moved;
}

void executor_finish_tidying(executor *self) {
    move_state(self, EXECUTOR_TIDYING, EXECUTOR_TERMINATED);
}

bool executor_restart(executor *self) {
    return move_state(self, EXECUTOR_TERMINATED, EXECUTOR_RUNNING);
}

void executor_restore_state(executor *self, run_state state) {
    pthread_mutex_lock(&lock);
    self->stats.state = state;
    settle_and_unlock(self);
}

void executor_uncount_rejection(executor *self) {
    pthread_mutex_lock(&lock);
    self->stats.rejected_count--;
    pthread_mutex_unlock(&lock);
}

executor_stats executor_snapshot(executor *self) {
    pthread_mutex_lock(&lock);
    executor_stats stats = self->stats;
    stats.queue_size = load_of(self).queued;
    pthread_mutex_unlock(&lock);
    return stats;
}

const char *executor_state_name(run_state state) {
    static const char *const names[] = {"RUNNING", "SHUTDOWN", "STOP", "TIDYING", "TERMINATED"};
    return names[state];
}

scheduler *executors_lock(void) {
    pthread_mutex_lock(&lock);
    return &shared;
}

void executors_unlock(void) {
    start_what_can(NULL);
    pthread_mutex_unlock(&lock);
}

scheduler_pool *executor_place(executor *self) {
    return &self->place;
}

bool executor_implies_cpu(const executor *self) {
    return self->settings.implies_cpu;
}

size_t executor_line_size(const executor *self) {
    return self->in_line.size;
}

bool executor_has_in_line(const executor *self, task wanted) {
    return task_queue_contains(&self->in_line, wanted);
}

void executors_suspend(void) {
    pthread_mutex_lock(&lock);
    suspensions++;
    pthread_mutex_unlock(&lock);
}

void executors_resume(void) {
    pthread_mutex_lock(&lock);
    suspensions--;
    scheduler_pool *place;
    LIST_FOREACH (place, &shared.pools, link)
        settle(executor_at(place));
    pthread_mutex_unlock(&lock);
}
