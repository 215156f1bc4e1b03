/* Who starts next, among the queues of all pools. Not locked, and it has no clock.
 *
 * The first task in order that can start does: the highest priority, then the oldest. So that a large task does not
 * starve, one that is passed becomes protected on each resource that it shares with the passer, unless its pool has a
 * protected task there already. Once it would fit but for the tasks that have started since, it bars all others from
 * the resources that it wants. It does not bar one that became protected earlier, or that a running job waits for. */
#pragma once

#include "daemon/model/lanes.h"

typedef struct scheduler_pool scheduler_pool;

/* What a task has while it runs: resources, locks, and a slot of its pool. */
typedef struct grant {
    ledger_entry held;
    task task;
    buffer demand;
    int64_t slot; /* from 1; 0 if it has none */
    bool is_released;
    uint64_t sequence;
    scheduler_pool *pool;
    LIST_ENTRY(grant) link;
} grant;

/* All zero to begin with. */
typedef struct {
    lane_supplies supplies;
    uint64_t sequence; /* orders grants and protections */
    LIST_HEAD(, scheduler_pool) pools;
    LIST_HEAD(, scheduler_pool) contenders;
    LIST_HEAD(, privilege) protections; /* the earliest first */
    LIST_HEAD(, privilege) awaited;
} scheduler;

/* Part of the owner's struct. */
struct scheduler_pool {
    /* The owner sets these. */
    bool (*has_free_worker)(const scheduler_pool *self);
    bool is_paused;
    bool is_strict; /* nobody passes */

    lanes queue;
    LIST_HEAD(, grant) grants; /* the latest first */
    uint64_t *taken_slots;
    size_t slot_words;
    bool contends; /* a start or an end in another pool may matter to its queue */
    LIST_ENTRY(scheduler_pool) link;
    LIST_ENTRY(scheduler_pool) contender_link;
};

/* What the machine has, as a text of needs.h. */
void scheduler_configure(scheduler *self, const char *machine);

/* A pool joins as zero, but for its owner's members. It leaves when it has no grants. */
void scheduler_add_pool(scheduler *self, scheduler_pool *pool);
void scheduler_set_defaults(scheduler *self, scheduler_pool *pool, const char *needs);
void scheduler_remove_pool(scheduler *self, scheduler_pool *pool);

/* A queued task. It holds until the next change of its queue. */
typedef struct {
    scheduler_pool *pool;
    lane *lane;
    task task;
} queued_task;

queued_task scheduler_add(scheduler *self, scheduler_pool *pool, task added, const buffer *demand);

/* False if the pool's queue lacks it. */
bool scheduler_find(scheduler_pool *pool, task wanted, const buffer *demand, queued_task *out);
void scheduler_remove(scheduler *self, queued_task removed);

/* The task to start now, if there is one. `changed` is the pool in which something has happened, or NULL. */
bool scheduler_choose(scheduler *self, scheduler_pool *changed, queued_task *out);

/* Whether it could start if its pool had a worker for it. */
bool scheduler_may_start(scheduler *self, queued_task candidate);

/* For a task that may start. */
grant *scheduler_start(scheduler *self, queued_task started);

/* For a task that was started before this scheduler was there. `granted` is the text of its ledger entry. */
grant *scheduler_adopt(scheduler *self, scheduler_pool *pool, task adopted, const buffer *demand, const char *granted,
                       int64_t slot);

/* The first gives back all that it has. The second does so too, unless that is done, and frees it. */
void scheduler_release(scheduler *self, grant *ended);
void scheduler_finish(scheduler *self, grant *ended);

/* As ledger_lend_cpus, if the job runs in this pool. */
void scheduler_lend_cpus(scheduler *self, scheduler_pool *pool, int64_t job, bool lends);

/* The queued tasks that running jobs wait for. */
void scheduler_forget_awaited(scheduler *self);
void scheduler_add_awaited(scheduler *self, queued_task awaited);

/* Every resource that some queued task wants. */
resource_set scheduler_wanted(const scheduler *self);
/* The protected task that bars this one, or NO_TASK; `shared` is what both want. */
task scheduler_find_bar(scheduler *self, queued_task barred, resource_set *shared);

/* In a strict pool, the lane whose turn it is; NULL if none of them could ever start. */
lane *scheduler_front(const scheduler *self, const scheduler_pool *pool);

/* Adds up to `most` tasks that are likely to follow the pool's latest. */
void scheduler_guess_next(scheduler *self, const scheduler_pool *pool, size_t most, task_queue *out);

/* Whether a task with this demand could start in the pool, were it not for what the jobs hold for which `is_stuck`. */
typedef bool job_predicate(int64_t job, void *context);
bool scheduler_is_held_up_by(scheduler *self, const scheduler_pool *pool, const buffer *demand, job_predicate *is_stuck,
                             void *context);
