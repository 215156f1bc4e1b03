/* Keeps each operation short. One may change a few hundred jobs; it stores what is left as its request's work, which
 * later transactions do between other operations, also after a crash. Store thread, inside a transaction. */
#pragma once

#include "daemon/store/store.h"
#include "proto/base/id_set.h"

/* Main thread, after store_open. `worker` is woken whenever there is work. */
void steps_init(store_op *worker);

/* Takes one job's worth from what the running operation may do. False once that is used up. */
bool steps_take(void);
bool steps_are_used_up(void);
/* The number under which the running operation stores what is left. */
int64_t steps_request(void);
/* For the worker: what it leaves from here on is this request's. */
void steps_resume(int64_t request);

/* Requests' numbers; both are 0 for none. */
typedef struct {
    int64_t first;
    int64_t last;
} request_range;

/* What the running operation has left; what the last daemon has left as well; and all there is. */
request_range steps_left_by_operation(void);
request_range steps_left_with_inherited(void);
request_range steps_left_by_all(void);

/* Part of a request that answers when its work is done. All zero to begin with. */
typedef struct steps_waiter {
    store_op *op; /* NULL unless it is listed */
    TAILQ_ENTRY(steps_waiter) link;
} steps_waiter;

/* False if nothing is left of those requests. Else `op` is woken when it is worth asking again. */
bool steps_await(steps_waiter *waiter, request_range awaited, store_op *op);
void steps_stop_waiting(steps_waiter *waiter);
/* Whether the last step could not be stored. */
bool steps_are_stalled(void);
/* For the worker: a request is finished, or a step has been rolled back. */
void steps_wake_waiters(void);

/* Jobs that a cancel has yet to reach. They start no attempt. Both members are borrowed. */
typedef struct doomed_jobs {
    const id_set *jobs;
    const int64_t *below; /* the cancel has passed those from here on */
    LIST_ENTRY(doomed_jobs) link;
} doomed_jobs;

void steps_add_doomed(doomed_jobs *added);
bool steps_dooms(int64_t job);
