/* Each user's part of a pool's queue, and the order in which users take turns. Not locked.
 *
 * Within a priority, the user goes first who holds the smallest share of what the task mainly needs, or for a task that
 * needs nothing, of the pool's workers. Of equals it is the one whose last start is longest ago. */
#pragma once

#include "daemon/model/lanes.h"

/* What a user holds in all pools. */
typedef struct {
    int64_t id; /* as in a demand */
    int64_t running;
    int64_t held[RESOURCE_INDEXES];
} user_share;

enum { PRIORITY_COUNT = 255 };

/* It lasts as long as its pool, since it must remember the last start. */
typedef struct user_queue {
    int64_t id;
    user_share *share;
    lanes lanes;
    int64_t running; /* in this pool, less those that have lent their place */
    uint64_t last_start;
    uint32_t by_priority[PRIORITY_COUNT]; /* how many tasks, the highest priority first */
    LIST_ENTRY(user_queue) link;          /* while it has tasks */
} user_queue;

typedef LIST_HEAD(, user_queue) user_queue_list;

user_queue *turns_queue_of(const lane *of);
lane *turns_add(user_queue *self, task added, const buffer *demand);
void turns_remove(user_queue *self, lane *from, task removed);

/* The order where users take no turns. `first` gains nothing on another user. */
bool turns_is_older(const lane *of, task own, const lane *of_other, task other);

/* Where a task stands among those of its pool. */
typedef struct {
    task task;
    const user_queue *queue;
    bool takes_turns;
    double share;
} turn_rank;

/* `running` is how many tasks the pool runs. */
turn_rank turns_rank(const lane *of, task ranked, const ledger *book, int64_t running);
bool turns_goes_before(const turn_rank *self, const turn_rank *other);

/* For estimates, which take it that each user gets one start in a round: whether this user is first in a round. */
bool turns_opens_round(const user_queue *self, const user_queue *other);
/* How many of the pool's tasks are likely to start before this one. */
size_t turns_count_ahead(const user_queue_list *queues, bool takes_turns, const lane *of, task queued);
