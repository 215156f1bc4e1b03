#include "daemon/executor/executor.h"

#include "daemon/executor/admission.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <pthread.h>
#include <stdatomic.h>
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
    task current;
    void *work;
    int64_t idle_since_ms;
    pthread_cond_t changed;
    LIST_ENTRY(worker) idle_link;
} worker;

struct executor {
    char name[16];
    const executor_callbacks *callbacks;
    void *owner;

    pthread_mutex_t lock;
    pthread_cond_t threads_gone;
    executor_settings settings;
    executor_stats stats;
    task_queue queue;
    LIST_HEAD(, worker) idle; /* the most recently busy first, so that spare workers reach their keep-alive */
    int64_t threads;
    int64_t lent;
    unsigned pause_reasons;
    int64_t ceiling; /* on workers, while the system is short of threads or processes */
    int64_t ceiling_step;
};

static atomic_int_fast64_t workers_that_ask;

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
                       .queued = (int64_t)self->queue.size};
}

static void assign(executor *self, worker *idle, task given) {
    LIST_REMOVE(idle, idle_link);
    idle->state = WORKER_BUSY;
    idle->current = given;
    idle->work = self->callbacks->assigned ? self->callbacks->assigned(self->owner, given) : NULL;
    self->stats.active_count++;
    pthread_cond_signal(&idle->changed);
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

/* Brings workers and run state in line with the queue and the settings. */
static void settle(executor *self) {
    while (!LIST_EMPTY(&self->idle) && self->stats.pool_size > plus_lent(self, self->settings.maximum_size))
        retire(self, LIST_FIRST(&self->idle));
    while (self->queue.size && !self->pause_reasons) {
        pool_load load = load_of(self);
        if (!load.idle_workers && !(admission_wants_worker(&load) && start_worker(self, false)))
            break;
        assign(self, LIST_FIRST(&self->idle), task_queue_take(&self->queue));
    }
    if (self->stats.state == EXECUTOR_RUNNING || self->stats.state >= EXECUTOR_TIDYING)
        return;
    while (!LIST_EMPTY(&self->idle))
        retire(self, LIST_FIRST(&self->idle));
    if (!self->stats.pool_size && !self->queue.size)
        self->stats.state = self->callbacks->tidy(self->owner) ? EXECUTOR_TERMINATED : EXECUTOR_TIDYING;
}

static void settle_and_unlock(executor *self) {
    settle(self);
    pthread_mutex_unlock(&self->lock);
}

static void wait_for_task(executor *self, worker *me) {
    int64_t deadline_ms = me->idle_since_ms + self->settings.keep_alive_ms;
    struct timespec deadline = clock_timespec(deadline_ms * 1000);
    if (!self->settings.core_times_out && self->stats.pool_size <= plus_lent(self, self->settings.core_size))
        pthread_cond_wait(&me->changed, &self->lock);
    else if (clock_steady_ms() < deadline_ms)
        pthread_cond_clockwait(&me->changed, &self->lock, CLOCK_MONOTONIC, &deadline);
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
    bool busy = me->state == WORKER_IDLE && self->queue.size && !self->pause_reasons &&
                self->stats.pool_size <= plus_lent(self, self->settings.maximum_size);
    bool is_wanted = !self->callbacks->finished || self->callbacks->finished(self->owner, me->work, outcome, busy);
    if (outcome == TASK_RETURNED && is_wanted)
        task_queue_add(&self->queue, me->current);
}

static void *work_until_retired(void *argument) {
    worker *me = argument;
    executor *self = me->pool;
    void *local = NULL;
    prctl(PR_SET_NAME, self->name);
    if (me->is_prestarted && self->callbacks->prepare)
        self->callbacks->prepare(self->owner, &local);
    pthread_mutex_lock(&self->lock);
    while (me->state != WORKER_RETIRED) {
        if (me->state == WORKER_IDLE) {
            wait_for_task(self, me);
        } else {
            pthread_mutex_unlock(&self->lock);
            task_outcome outcome = self->callbacks->run(self->owner, me->work, &local);
            pthread_mutex_lock(&self->lock);
            finish_task(self, me, outcome);
        }
        settle(self);
    }
    pthread_mutex_unlock(&self->lock);
    if (local)
        self->callbacks->retired(self->owner, local);
    pthread_cond_destroy(&me->changed);
    free(me);

    pthread_mutex_lock(&self->lock);
    if (!--self->threads)
        pthread_cond_signal(&self->threads_gone);
    pthread_mutex_unlock(&self->lock);
    return NULL;
}

executor *executor_create(const char *name, const executor_settings *settings, const executor_callbacks *callbacks,
                          void *owner) {
    executor *self = memory_zeroed(sizeof *self);
    snprintf(self->name, sizeof self->name, "%s", name);
    self->callbacks = callbacks;
    self->owner = owner;
    self->settings = *settings;
    self->ceiling = INT64_MAX;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->threads_gone, NULL);
    return self;
}

void executor_join(executor *self) {
    pthread_mutex_lock(&self->lock);
    while (self->threads)
        pthread_cond_wait(&self->threads_gone, &self->lock);
    pthread_mutex_unlock(&self->lock);
}

void executor_destroy(executor *self) {
    executor_join(self);
    pthread_cond_destroy(&self->threads_gone);
    pthread_mutex_destroy(&self->lock);
    task_queue_clear(&self->queue);
    free(self);
}

static submit_result admit(executor *self, task admitted) {
    if (self->stats.state != EXECUTOR_RUNNING)
        return SUBMIT_SHUTDOWN;
    pool_load load = load_of(self);
    admission decision = admission_decide(&load);
    if (decision == ADMIT_FULL)
        return SUBMIT_NO_ROOM;
    if (decision == ADMIT_IDLE_WORKER || (decision == ADMIT_NEW_WORKER && start_worker(self, false)))
        assign(self, LIST_FIRST(&self->idle), admitted);
    else
        task_queue_add(&self->queue, admitted);
    return SUBMIT_ACCEPTED;
}

static submit_result apply_policy(executor *self, task submitted, task *displaced) {
    switch (self->settings.policy) {
    case POLICY_CALLER_RUNS:
        return SUBMIT_CALLER_RUNS;
    case POLICY_DISCARD:
        return SUBMIT_DISCARDED;
    case POLICY_BLOCK:
        return SUBMIT_NO_ROOM;
    case POLICY_DISCARD_OLDEST:
        if (!self->queue.size)
            return SUBMIT_DISCARDED;
        *displaced = task_queue_oldest_of_lowest_priority(&self->queue);
        task_queue_remove(&self->queue, *displaced);
        task_queue_add(&self->queue, submitted);
        return SUBMIT_DISPLACED;
    default:
        return SUBMIT_REJECTED;
    }
}

submit_result executor_submit(executor *self, task submitted, task *displaced) {
    pthread_mutex_lock(&self->lock);
    submit_result result = admit(self, submitted);
    if (result == SUBMIT_NO_ROOM)
        result = apply_policy(self, submitted, displaced);
    self->stats.rejected_count += result != SUBMIT_ACCEPTED && result != SUBMIT_NO_ROOM;
    settle_and_unlock(self);
    return result;
}

submit_result executor_offer(executor *self, task offered) {
    pthread_mutex_lock(&self->lock);
    submit_result result = admit(self, offered);
    settle_and_unlock(self);
    return result;
}

void executor_restore(executor *self, task restored) {
    pthread_mutex_lock(&self->lock);
    task_queue_add(&self->queue, restored);
    settle_and_unlock(self);
}

bool executor_adopt(executor *self, task adopted) {
    pthread_mutex_lock(&self->lock);
    bool started = start_thread(self, false);
    if (started)
        assign(self, LIST_FIRST(&self->idle), adopted);
    pthread_mutex_unlock(&self->lock);
    return started;
}

bool executor_remove(executor *self, task removed) {
    pthread_mutex_lock(&self->lock);
    bool found = task_queue_remove(&self->queue, removed);
    settle_and_unlock(self);
    return found;
}

size_t executor_peek(executor *self, task *out, size_t limit) {
    pthread_mutex_lock(&self->lock);
    size_t count = self->pause_reasons ? 0 : task_queue_peek(&self->queue, out, limit);
    pthread_mutex_unlock(&self->lock);
    return count;
}

bool executor_has_room(executor *self) {
    pthread_mutex_lock(&self->lock);
    pool_load load = load_of(self);
    pthread_mutex_unlock(&self->lock);
    return admission_decide(&load) != ADMIT_FULL;
}

bool executor_is_paused(executor *self) {
    pthread_mutex_lock(&self->lock);
    bool is_paused = self->pause_reasons != 0;
    pthread_mutex_unlock(&self->lock);
    return is_paused;
}

void executor_configure(executor *self, const executor_settings *settings) {
    pthread_mutex_lock(&self->lock);
    const executor_settings *old = &self->settings;
    /* In these cases the JDK interrupts idle workers, which then wait a whole keep-alive again. */
    bool starts_over = settings->keep_alive_ms < old->keep_alive_ms ||
                       (settings->core_times_out && !old->core_times_out) ||
                       (settings->core_size != old->core_size && settings->core_size < self->stats.pool_size);
    self->settings = *settings;
    worker *idle;
    LIST_FOREACH (idle, &self->idle, idle_link) {
        if (starts_over)
            idle->idle_since_ms = clock_steady_ms();
        pthread_cond_signal(&idle->changed);
    }
    settle_and_unlock(self);
}

int64_t executor_prestart(executor *self) {
    pthread_mutex_lock(&self->lock);
    int64_t started = 0;
    while (self->stats.state == EXECUTOR_RUNNING && self->stats.pool_size < self->settings.core_size &&
           start_worker(self, true))
        started++;
    settle_and_unlock(self);
    return started;
}

void executor_pause(executor *self, unsigned reasons, bool paused) {
    pthread_mutex_lock(&self->lock);
    self->pause_reasons = paused ? self->pause_reasons | reasons : self->pause_reasons & ~reasons;
    settle_and_unlock(self);
}

void executor_lend(executor *self, int places) {
    pthread_mutex_lock(&self->lock);
    self->lent += places;
    if (!LIST_EMPTY(&self->idle))
        pthread_cond_signal(&LIST_FIRST(&self->idle)->changed); /* it may be above the core size now */
    settle_and_unlock(self);
}

void executor_retry_growth(executor *self) {
    pthread_mutex_lock(&self->lock);
    if (self->ceiling != INT64_MAX) {
        self->ceiling += self->ceiling_step;
        self->ceiling_step *= 2;
        settle(self);
        if (self->stats.pool_size < self->ceiling)
            self->ceiling = INT64_MAX;
        else
            self->callbacks->starved(self->owner);
    }
    pthread_mutex_unlock(&self->lock);
}

void executor_shutdown(executor *self) {
    pthread_mutex_lock(&self->lock);
    self->stats.state = MAX(self->stats.state, EXECUTOR_SHUTDOWN);
    settle_and_unlock(self);
}

task_queue executor_shutdown_now(executor *self) {
    pthread_mutex_lock(&self->lock);
    self->stats.state = MAX(self->stats.state, EXECUTOR_STOP);
    task_queue drained = self->queue;
    self->queue = (task_queue){0};
    settle_and_unlock(self);
    return drained;
}

static bool move_state(executor *self, run_state from, run_state to) {
    pthread_mutex_lock(&self->lock);
    bool moved = self->stats.state == from;
    if (moved)
        self->stats.state = to;
    pthread_mutex_unlock(&self->lock);
    return moved;
}

void executor_finish_tidying(executor *self) {
    move_state(self, EXECUTOR_TIDYING, EXECUTOR_TERMINATED);
}

bool executor_restart(executor *self) {
    return move_state(self, EXECUTOR_TERMINATED, EXECUTOR_RUNNING);
}

void executor_restore_state(executor *self, run_state state) {
    pthread_mutex_lock(&self->lock);
    self->stats.state = state;
    settle_and_unlock(self);
}

void executor_uncount_rejection(executor *self) {
    pthread_mutex_lock(&self->lock);
    self->stats.rejected_count--;
    pthread_mutex_unlock(&self->lock);
}

executor_stats executor_snapshot(executor *self) {
    pthread_mutex_lock(&self->lock);
    executor_stats stats = self->stats;
    stats.queue_size = (int64_t)self->queue.size;
    pthread_mutex_unlock(&self->lock);
    return stats;
}

const char *executor_state_name(run_state state) {
    static const char *const names[] = {"RUNNING", "SHUTDOWN", "STOP", "TIDYING", "TERMINATED"};
    return names[state];
}
