/* One user's part of a pool's queue. A lane holds the tasks that have one demand, so only its head can be the next to
 * start.
 *
 * There may be as many lanes as tasks, and no search looks at them all. Lanes that want the same resources form a
 * group, which a search passes over when one of those is used up. A lane that is found behind a held lock is parked in
 * a group of that lock, which no search sees until the lock is released. A batch is a lock too, which is held while its
 * limits let no further job start. Not locked. */
#pragma once

#include "daemon/model/demand.h"
#include "daemon/model/lane_tree.h"

/* What the queues of all pools share. All zero to begin with. */
typedef struct {
    ledger ledger;
    void *locks; /* those that are held, or have lanes parked under them, or have limits */
    LIST_HEAD(, lock) resting;
} lane_supplies;

/* Times are in microseconds, on a clock of the caller's. */
typedef struct {
    int64_t most_running;   /* UNBOUNDED for any number */
    int64_t start_interval; /* 0 for none */
    int64_t last_start;     /* or UNSET; it is kept only with an interval */
} batch_limits;

#define NO_BATCH_LIMITS ((batch_limits){UNBOUNDED, 0, UNSET})

/* It is freed with its last task. */
typedef struct lane {
    buffer demand; /* first, since the queue finds a lane by it */
    lane_node node;
    task_queue tasks;
    struct lanes *queue;
    struct lane_group *group;
} lane;

typedef LIST_HEAD(, lane_group) lane_group_list;

/* It starts as zero, with `supplies` set and lanes_configure called, and ends with lanes_free. */
typedef struct lanes {
    lane_supplies *supplies;
    size_t size;     /* in tasks */
    buffer defaults; /* the needs of a task that names none of its own */
    size_t width;
    void *by_demand;
    lane_node *open; /* groups */
    lane_node *parked;
    lane_group_list unlocked;
} lanes;

/* Also for when the ledger has been configured. `defaults` may be the queue's own. */
void lanes_configure(lanes *self, const char *defaults);
void lanes_free(lanes *self);

lane *lanes_add(lanes *self, task added, const buffer *demand);

/* NULL if no task has this demand. */
lane *lanes_find(const lanes *self, const buffer *demand);

/* False if the lane lacks the task. */
bool lanes_remove(lanes *self, lane *from, task removed);

/* Every resource that some task wants. */
resource_set lanes_wanted(const lanes *self);

/* The first lane that matches, and whose locks are free; NULL if there is none. The query needs no width. */
lane *lanes_first_unlocked(lanes *self, lane_query query);

/* The first lane within the limits, which may be NULL, whatever its locks. */
lane *lanes_first(const lanes *self, const int64_t *limits);

/* The lane of the oldest task of the lowest priority, which is its node's `own.victim`. */
lane *lanes_find_victim(const lanes *self);

/* It takes time for each lane that has such tasks. */
size_t lanes_count_before(const lanes *self, task bound);
/* Adds the first `most` tasks to `best`. */
void lanes_collect_all(const lanes *self, size_t most, task_queue *best);
/* Adds to `best` the first `most` tasks within the limits that are parked under no lock, or under one of `holder`. */
void lanes_collect_next(const lanes *self, const int64_t *limits, const buffer *holder, size_t most, task_queue *best);

/* The locks of a demand. */
void lanes_take_locks(lane_supplies *supplies, const buffer *demand, int64_t job);
void lanes_release_locks(lane_supplies *supplies, const buffer *demand);

/* The job that took it last, if it keeps others from starting; else UNSET. */
int64_t lanes_lock_holder(const lane_supplies *supplies, const char *key);
bool lanes_locks_are_free(const lane_supplies *supplies, const buffer *demand);

batch_limits lanes_batch_limits(const lane_supplies *supplies, const char *key);
int64_t lanes_batch_running(const lane_supplies *supplies, const char *key);
/* A batch with a last start rests from here on, until lanes_end_rests finds its interval over. */
void lanes_limit_batch(lane_supplies *supplies, const char *key, batch_limits limits);
/* A batch with an interval lets nothing start between these two. UNSET is for a job that did not start after all. */
void lanes_begin_start(lane_supplies *supplies, const char *key);
void lanes_end_start(lane_supplies *supplies, const char *key, int64_t started_at);
/* Returns when the next rest ends, or UNBOUNDED. */
int64_t lanes_end_rests(lane_supplies *supplies, int64_t now);
