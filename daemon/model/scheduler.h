/* Who starts next, among the queues of all pools. Not locked, and it has no clock.
 *
 * Each pool offers its first task that can start, in the order of turns.h; of the offers, the highest priority goes
 * first, then the oldest. So that a large task does not starve, one that is passed becomes protected on each resource
 * that it shares with the passer, unless its pool has a protected task there already. Once it would fit but for the
 * tasks that have started since, it bars all others from the resources that it wants. It does not bar one that became
 * protected earlier, or that a running job waits for. */
#pragma once

#include "daemon/model/queues.h"

/* What the machine has, and what a pool's tasks need unless they say otherwise, as texts of needs.h. */
void scheduler_configure(scheduler *self, const char *machine);
void scheduler_set_defaults(scheduler *self, scheduler_pool *pool, const char *needs);

/* In place of the functions of queues.h, since a task's protection ends with it. */
void scheduler_remove(scheduler *self, queued_task removed);
void scheduler_remove_pool(scheduler *self, scheduler_pool *pool);

/* The task to start now, if there is one. `changed` is the pool in which something has happened, or NULL. */
bool scheduler_choose(scheduler *self, scheduler_pool *changed, queued_task *out);
/* Whether it could start if its pool had a worker for it. */
bool scheduler_may_start(scheduler *self, queued_task candidate);
/* For a task that may start. */
grant *scheduler_start(scheduler *self, queued_task started);
/* For a task that was started before this scheduler was there. `granted` is the text of its ledger entry. */
grant *scheduler_adopt(scheduler *self, scheduler_pool *pool, task adopted, const buffer *demand, const char *granted,
                       int64_t slot);

/* The queued tasks that running jobs wait for. */
void scheduler_forget_awaited(scheduler *self);
void scheduler_add_awaited(scheduler *self, queued_task awaited);

/* The protected task that bars this one, or NO_TASK; `shared` is what both want. */
task scheduler_find_bar(scheduler *self, queued_task barred, resource_set *shared);
/* Whether this task is protected, and keeps others from its resources now. */
bool scheduler_bars_others(scheduler *self, task queued);
/* In a strict pool, the lane whose turn it is; NULL if none of them could ever start. */
lane *scheduler_front(const scheduler *self, const scheduler_pool *pool);
