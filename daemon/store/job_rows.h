/* Jobs and their attempts in the database. Store thread only. A value that is absent or unknown is UNSET. */
#pragma once

#include "proto/job_spec.h"
#include "proto/job_state.h"

/* Why a job is `waiting`. The numbers are stored. */
enum { WAITS_FOR_NOTHING, WAITS_FOR_JOBS, WAITS_FOR_TIME, WAITS_FOR_ROOM };

/* Whether a schedule fired the job, and where that came from. The numbers are stored. */
enum { ORIGIN_SUBMITTED, ORIGIN_ADDED, ORIGIN_CONFIG, ORIGIN_CRONTAB };

typedef struct {
    int64_t outcome; /* a job_state, once the attempt has ended */
    int64_t started_at;
    int64_t finished_at; /* in a job's row, also when it ended without an attempt */
    int64_t exit_code;
    int64_t signal;
    int64_t cpu_us;
    int64_t max_rss;
    int64_t length[2]; /* of stdout and stderr, as the job wrote them */
    int64_t output_lost;
    int64_t leftovers_killed;
    char error[256];
} attempt_result;

extern const attempt_result NO_RESULT;

/* What is needed to decide about a job. It owns no memory. */
typedef struct {
    int64_t id;
    int64_t state;
    int64_t attempt;         /* how many have started */
    int64_t attempts_before; /* those before the last `retry`, which do not count against `retries` */
    int64_t waits_for;
    int64_t ready_at; /* once it is queued: when that was, or UNSET if at its submission */
    int64_t cancel_requested;
    int64_t bytes; /* of output, in all its attempts */
    attempt_result last;
    /* The rest never changes. */
    char pool[LONGEST_NAME + 1];
    int64_t uid;
    int64_t priority;
    int64_t newest_first;
    int64_t parent; /* the job that submitted it */
    int64_t submitted_at;
    int64_t retries;
    int64_t retry_delay;
    int64_t delay;
    int64_t output_limit;
    int64_t has_after;
    int64_t origin;
} job_row;

static inline int64_t job_queued_at(const job_row *job) {
    return job->ready_at > job->submitted_at ? job->ready_at : job->submitted_at;
}

/* The ids of the blobs that a job uses. */
typedef struct {
    int64_t shared_env;
    int64_t own_env;
    int64_t input;
} job_blobs;

int64_t store_job_highest_id(void);

/* The spec's `user` is the name that is reported. Its bytes and the batch's must stay until the transaction ends. */
void store_job_insert(const job_row *job, const job_spec *spec, const buffer *batch, const job_blobs *blobs);
void store_batch_add(const buffer *name, int64_t first_job, int64_t last_job);
bool store_job_load(int64_t id, job_row *job);
void store_job_update(const job_row *job);

/* Fills in a spec that the caller frees. Environment and input are large, and `after` is store_edges_parents'. */
void store_job_load_spec(const job_row *job, bool with_env_and_input, job_spec *spec, buffer *batch);

/* The job that holds a key or a unique value, or UNSET. */
int64_t store_job_with_key(int64_t uid, const buffer *key);
int64_t store_job_with_unique(int64_t uid, const buffer *value);

/* Another job that holds the key or unique value of this ended one, or UNSET. */
int64_t store_job_rival(const job_row *job);

/* Moves the result in the row to the earlier attempts. */
void store_attempt_archive(job_row *job);

/* False for an attempt that has not started. */
bool store_attempt_load(const job_row *job, int64_t attempt, attempt_result *result);
