/* The queues of all pools, and the grants of their running tasks: the books from which scheduler.h chooses. Not locked.
 */
#pragma once

#include "daemon/model/turns.h"

typedef struct scheduler_pool scheduler_pool;

/* It marks a slot that counts within the task's batch, and not within its pool. */
#define BATCH_SLOT_MARK (INT64_C(1) << 30)
#define SLOT_NUMBER(slot) ((slot) & ~BATCH_SLOT_MARK)

/* What a task has while it runs: resources, locks, and a slot. */
typedef struct grant {
    ledger_entry held;
    task task;
    buffer demand;
    int64_t slot;      /* from 1; 0 if it has none */
    const char *batch; /* the key in its demand, or NULL */
    bool is_paced;     /* its batch spaces its starts, and has yet to hear of this one */
    bool is_released;
    uint64_t sequence;
    scheduler_pool *pool;
    user_queue *queue;
    LIST_ENTRY(grant) link;
} grant;

/* All zero to begin with. */
typedef struct {
    /* The owner may set these caps on running tasks. They spare DEMAND_OWNER, and 0 is none. */
    int64_t most_for_each_user;
    int64_t most_for_all_users;

    lane_supplies supplies;
    void *shares; /* by user */
    size_t user_count;
    int64_t running_for_users;
    uint64_t sequence; /* orders grants and protections */
    LIST_HEAD(, scheduler_pool) pools;
    LIST_HEAD(, scheduler_pool) contenders;
    LIST_HEAD(, privilege) protections; /* the earliest first */
    LIST_HEAD(, privilege) awaited;
} scheduler;

/* A queued task. It holds until the next change of its queue. */
typedef struct {
    scheduler_pool *pool;
    lane *lane;
    task task;
} queued_task;

/* Part of the owner's struct. */
struct scheduler_pool {
    /* The owner sets these. */
    bool (*has_free_worker)(const scheduler_pool *self);
    bool is_paused;
    bool is_strict; /* nobody passes */
    bool takes_turns;
    int64_t most_for_each_user; /* 0 for no cap */

    size_t size; /* in tasks */
    buffer defaults;
    void *queues_by_user;
    user_queue_list queues;    /* those that have tasks */
    LIST_HEAD(, grant) grants; /* the latest first */
    int64_t running;
    uint64_t *taken_slots;
    size_t slot_words;
    bool contends;     /* a start or an end in another pool may matter to its queue */
    queued_task offer; /* during a choice */
    LIST_ENTRY(scheduler_pool) link;
    LIST_ENTRY(scheduler_pool) contender_link;
};

#define QUEUES_EACH(each, pool)                                                                                        \
    for (user_queue * (each) = LIST_FIRST(&(pool)->queues); (each); (each) = LIST_NEXT(each, link))

/* A pool joins as zero, but for its owner's members. It leaves when it has no grants. */
void queues_add_pool(scheduler *self, scheduler_pool *pool);
void queues_remove_pool(scheduler_pool *pool);
/* Also for when the ledger has been configured. `defaults` may be the pool's own. */
void queues_configure(scheduler *self, scheduler_pool *pool, const char *defaults);
/* For one that has no pools. */
void queues_free(scheduler *self);

queued_task queues_add(scheduler *self, scheduler_pool *pool, task added, const buffer *demand);
void queues_remove(scheduler *self, queued_task removed);
/* False if the pool's queue lacks it. */
bool queues_find(scheduler_pool *pool, task wanted, const buffer *demand, queued_task *out);
/* NULL if the user has never had a task there. */
user_queue *queues_of_user(const scheduler_pool *pool, int64_t user);
/* The first lane within the limits, which may be NULL, whatever its user and its locks. */
lane *queues_first(const scheduler_pool *pool, const int64_t *limits);
/* Appends what a task with this demand needs in this pool. */
void queues_needs_of(const scheduler_pool *pool, const buffer *demand, buffer *out);

typedef enum { CAP_NONE, CAP_OF_POOL, CAP_FOR_EACH_USER, CAP_FOR_ALL_USERS } user_cap;
/* The cap that keeps the user from starting another task in the pool. */
user_cap queues_cap_on(const scheduler *self, const scheduler_pool *pool, const user_queue *queue);

/* The grants of all pools. */
#define GRANTS_EACH(each, self)                                                                                        \
    for (const scheduler_pool *any = LIST_FIRST(&(self)->pools); any; any = LIST_NEXT(any, link))                      \
        for (const grant *(each) = LIST_FIRST(&any->grants); (each); (each) = LIST_NEXT(each, link))                   \
            if (!(each)->is_released)

static inline bool grant_is_in_batch(const grant *self, const char *key) {
    return self->batch && strcmp(self->batch, key) == 0;
}

/* A grant is made empty, and takes effect with queues_enter_grant. A slot of UNSET is the lowest that is free. */
grant *queues_create_grant(scheduler *self, scheduler_pool *pool, task granted, const buffer *demand, int64_t slot);
grant *queues_enter_grant(scheduler *self, grant *added);
/* For a grant that `is_paced`. The time is that of batch_limits, or UNSET if the task did not start. */
void queues_note_start(scheduler *self, grant *started, int64_t time);
/* The first gives back all that it has. The second does so too, unless that is done, and frees it. */
void queues_release(scheduler *self, grant *ended);
void queues_finish(scheduler *self, grant *ended);
/* While a running job lends its place, its cpus are free, and it does not count against the pool's cap. */
void queues_lend(scheduler *self, scheduler_pool *pool, int64_t job, bool lends);
