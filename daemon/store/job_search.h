/* Finding jobs, at a cost that follows what is found and not what is stored. Store thread only. */
#pragma once

#include "daemon/model/job.h"
#include "daemon/model/task_queue.h"
#include "proto/base/buffer.h"
#include "proto/base/id_set.h"
#include "proto/job_state.h"

/* UNSET and NULL match anything. */
typedef struct {
    unsigned states;
    int64_t uid;
    const char *pool;
    const char *name;
    const char *batch;
    const id_set *found; /* what a scan has found; of the other members, only `states` is then looked at */
    bool hides_notices;
} job_filter;

/* Fills `ids` with the newest matches below `before`, newest first, and returns how many. */
size_t store_jobs_find(const job_filter *filter, int64_t before, int64_t *ids, size_t limit);

/* Adds every match to an empty set. */
void store_jobs_select(const job_filter *filter, id_set *out);
/* It may leave out all but so many of the oldest. */
void store_jobs_select_oldest(const job_filter *filter, int64_t at_least, id_set *out);
/* Also the ids of its jobs that have been removed. */
void store_jobs_select_batch(const char *name, id_set *out);

typedef struct {
    int64_t counts[JOB_STATE_COUNT];
    int64_t first_missing; /* UNSET if all are there, and the user's */
    int64_t last_unfinished;
    id_set ended;
    id_set failed; /* those in FAILURE_STATES */
    id_set with_leftovers_killed;
    id_set unneeded; /* see store_job_is_unneeded */
} job_tally;

job_tally store_jobs_tally(const id_set *ids, int64_t uid);
void job_tally_free(job_tally *self);

/* Adds those of the set that have afterAny or afterFailure. */
void store_jobs_select_outlasting(const id_set *ids, id_set *out);

/* The first job of the set that is not this user's, or UNSET. */
int64_t store_jobs_first_of_another(const id_set *ids, int64_t uid);
/* The newest unfinished job of the set that is not above `highest`, or UNSET. */
int64_t store_jobs_last_unfinished(const id_set *ids, int64_t highest);

int64_t store_jobs_count_unfinished(int64_t uid);
int64_t store_jobs_count_waiting(const char *pool);
int64_t store_jobs_count_awaiting_room(const char *pool, int64_t most);

/* The last to have ended first, without notices. Returns how many. */
size_t store_jobs_latest_failures(int64_t uid, int64_t *ids, size_t limit);

/* When the job that has been longest in the pool's queue entered it; UNBOUNDED if there is none. `cursor` starts as 0,
 * and spares each call the jobs that earlier ones have passed over. */
int64_t store_jobs_earliest_queued_at(const char *pool, int64_t *cursor);

/* Visits the newest batches that have jobs of the user, or anyone's for UNSET, with their counts by state. */
typedef void batch_visitor(void *context, const buffer *name, const int64_t counts[JOB_STATE_COUNT]);
void store_batches_each(int64_t uid, int64_t limit, batch_visitor *visit, void *context);

/* The waiting jobs whose time follows from a delay or a retry's, and not from `at`. With `latest` other than UNSET,
 * only those that may have more than that duration to go from then. */
void store_jobs_select_delayed(int64_t latest, id_set *out);

/* The waiting job that is due first, or UNSET. */
int64_t store_jobs_first_awaiting_time(void);
/* The first job that waits for room in the pool, of the user after this one; -1 comes before all. */
typedef struct {
    int64_t uid;
    int64_t id;
    int64_t priority;
} awaiting_room;
bool store_jobs_next_awaiting_room(const char *pool, awaiting_room *at);

/* Visits the pools that have unfinished jobs. */
void store_jobs_each_pool(void (*visit)(const char *pool));

/* Visits a pool's queued jobs that hold no claim. */
typedef void queued_visitor(void *context, task queued, const buffer *demand);
void store_jobs_each_queued(const char *pool, queued_visitor *visit, void *context);
void store_jobs_select_awaiting_turn(id_set *out);

/* Adds the first jobs of the set that are waiting or queued. */
void store_jobs_first_unstarted(const id_set *ids, size_t limit, id_set *out);
