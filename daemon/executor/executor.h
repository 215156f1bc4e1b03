/* A pool of threads that behaves as Java's ThreadPoolExecutor. It knows a task as a number and a demand, and leaves
 * running it to its owner's callbacks. All executors share one scheduler, which says who starts next, and one lock.
 * Any thread may call them, but not from a callback that holds the lock. */
#pragma once

#include "daemon/model/demand.h"
#include "daemon/model/scheduler.h"
#include "daemon/model/task_queue.h"

typedef struct executor executor;

typedef enum { EXECUTOR_RUNNING, EXECUTOR_SHUTDOWN, EXECUTOR_STOP, EXECUTOR_TIDYING, EXECUTOR_TERMINATED } run_state;
typedef enum { POLICY_ABORT, POLICY_CALLER_RUNS, POLICY_DISCARD, POLICY_DISCARD_OLDEST, POLICY_BLOCK } rejection_policy;

typedef struct {
    int64_t core_size;
    int64_t maximum_size;
    int64_t queue_capacity;
    int64_t keep_alive_ms;
    bool core_times_out;
    bool eager;
    rejection_policy policy;
    bool is_strict; /* no task passes another */
    bool takes_turns;
    int64_t most_for_each_user; /* running tasks; 0 for no cap */
    const char *needs;          /* of a task that names none of its own; only borrowed, and it may be NULL */
    bool implies_cpu;           /* a task that needs no cpus by either is counted as one, and is not told so */
} executor_settings;

typedef enum {
    TASK_COMPLETED,
    TASK_WITHDRAWN, /* the owner took it back; it counts for nothing */
    TASK_RETURNED,  /* this worker lacks what it needs: it retires, and the task goes back to its place in the queue */
} task_outcome;

/* What a task has while it runs. It is only borrowed. */
typedef struct {
    task task;
    const buffer *demand;
    const char *granted; /* a text of needs.h, or NULL */
    int64_t slot;
} assignment;

typedef struct {
    /* Called with the lock held, so that the owner's view never differs from the stats. What `assigned` returns is
     * the `work` of the calls that follow. `busy` says that the worker goes straight on to another task. `finished`
     * returns false for a task that the owner has withdrawn meanwhile. Both are optional. */
    void *(*assigned)(void *owner, const assignment *given);
    bool (*finished)(void *owner, void *work, task_outcome outcome, bool busy);
    /* Locked, and optional: whether the system can take one more worker, beside the `workers` of all executors that
     * have this callback. A pool's first worker does not ask. */
    bool (*may_grow)(int64_t workers);
    /* Locked. Growth has been held back for lack of threads or processes: call executor_retry_growth in a while. */
    void (*starved)(void *owner);
    /* Locked. True if nothing is left to tidy; else the owner calls executor_finish_tidying. */
    bool (*tidy)(void *owner);

    /* Called on the worker's thread, without the lock. `local` is the worker's own, and starts as NULL;
     * `prepare` is optional and for prestarted workers; `retired` is called if `local` was set. */
    void (*prepare)(void *owner, void **local);
    task_outcome (*run)(void *owner, void *work, void **local);
    void (*retired)(void *owner, void *local);
} executor_callbacks;

typedef struct {
    int64_t pool_size;
    int64_t active_count;
    int64_t completed_count;
    int64_t queue_size;
    int64_t largest_pool_size;
    int64_t rejected_count;
    run_state state;
} executor_stats;

typedef enum {
    SUBMIT_ACCEPTED,
    SUBMIT_IN_LINE,   /* it is held back, and the queue has no room: it keeps its turn, but is not counted */
    SUBMIT_DISPLACED, /* accepted, in place of a queued task */
    SUBMIT_DISCARDED,
    SUBMIT_CALLER_RUNS,
    SUBMIT_REJECTED,
    SUBMIT_NO_ROOM, /* try again once a task has started or ended */
    SUBMIT_SHUTDOWN,
} submit_result;

/* Whether it counts in `rejected_count`. */
static inline bool submit_result_is_rejection(submit_result result) {
    return result != SUBMIT_ACCEPTED && result != SUBMIT_IN_LINE && result != SUBMIT_NO_ROOM;
}

/* A task that has left a queue. The receiver frees the demand. */
typedef struct {
    task task;
    buffer demand;
} removed_task;

/* Workers' threads take `name`. */
executor *executor_create(const char *name, const executor_settings *settings, const executor_callbacks *callbacks,
                          void *owner);

/* Both wait for the last thread of a pool that was shut down. The second then frees it. */
void executor_join(executor *self);
void executor_destroy(executor *self);

/* Admits a task, or applies the rejection policy. */
submit_result executor_submit(executor *self, task submitted, const buffer *demand, removed_task *displaced);
/* Admits a task without the policy: SUBMIT_ACCEPTED, SUBMIT_IN_LINE, SUBMIT_NO_ROOM or SUBMIT_SHUTDOWN. One that is
 * held back gets in line if it `can_wait`, and in any case if the capacity is 0. */
submit_result executor_offer(executor *self, task offered, const buffer *demand, bool can_wait);
/* If the queue has room, the first task in line counts as queued from now on; else NO_TASK. The second undoes it. */
task executor_promote(executor *self);
void executor_demote(executor *self, task demoted, const buffer *demand);
/* Queues a task that was accepted before, whatever the capacity. `is_in_line` is as for SUBMIT_IN_LINE. */
void executor_restore(executor *self, task restored, const buffer *demand, bool is_in_line);
/* Gives a worker to a task that is under way already, whatever the sizes. False if no thread can be started. */
bool executor_adopt(executor *self, const assignment *adopted);
/* False if the task is not in the queue. */
bool executor_remove(executor *self, task removed, const buffer *demand);
/* Takes the first task out of the queue, if there is one. */
bool executor_remove_first(executor *self, removed_task *out);
/* The queued tasks that are likely to start next; none while paused. */
size_t executor_peek(executor *self, task *out, size_t limit);
bool executor_has_room(executor *self);
/* Whether tasks that are held back fill the queue, while there is a worker for another. */
bool executor_is_held_back(executor *self);
bool executor_is_paused(executor *self);

void executor_configure(executor *self, const executor_settings *settings);
int64_t executor_prestart(executor *self);

/* No task starts while any of the owner's `reasons` (bits) is set. */
void executor_pause(executor *self, unsigned reasons, bool paused);

/* While a running task only waits for others, both sizes are one higher, and its cpus are free. */
void executor_lend(executor *self, int64_t id, bool lends);
/* From `run`: the task needs its grant no longer. */
void executor_release_grant(void);
/* From `run`: the task has begun in earnest. True if its batch now rests, until somebody calls lanes_end_rests. */
bool executor_note_start(void);

void executor_retry_growth(executor *self);

void executor_shutdown(executor *self);

/* The caller removes the queued tasks, and stops the running ones. */
void executor_shutdown_now(executor *self);
void executor_finish_tidying(executor *self);

/* Makes a terminated pool run again. False in any other state. */
bool executor_restart(executor *self);

/* For an owner that takes back a shutdown or a restart, or a submit that met the policy. */
void executor_restore_state(executor *self, run_state state);
void executor_uncount_rejection(executor *self);

executor_stats executor_snapshot(executor *self);
const char *executor_state_name(run_state state);

/* Between these two the caller may use the scheduler, and the functions below. The second starts what can start. */
scheduler *executors_lock(void);
void executors_unlock(void);
scheduler_pool *executor_place(executor *self);
bool executor_implies_cpu(const executor *self);
size_t executor_line_size(const executor *self);
bool executor_has_in_line(const executor *self, task wanted);

/* For changes to several pools: nothing starts in between, so the first to change gets no head start. */
void executors_suspend(void);
void executors_resume(void);
