/* Batches in the database. A batch is a name and the user of its jobs. Store thread only. */
#pragma once

#include "proto/base/id_set.h"
#include "proto/batch_settings.h"
#include "proto/job_state.h"

typedef struct {
    const char *name;
    int64_t uid;
} batch_id;

/* The jobs of one request have consecutive ids. */
void store_batch_add_span(const buffer *name, int64_t submitter, int64_t first_job, int64_t last_job);
/* For a job that was just removed. If it was the last of its request, appends the name of its batch. */
void store_batch_trim_span(int64_t job, buffer *name);
bool store_batch_name_is_used(const char *name);

/* For going through jobs without reading their rows. All zero to begin with; the holder frees the name. */
typedef struct {
    id_range ids;
    buffer name; /* empty for jobs that are in no batch */
} batch_span;
void store_batch_find_span(int64_t job, batch_span *span);

batch_settings store_batch_load(batch_id batch);
void store_batch_save(batch_id batch, const batch_settings *settings);
/* Of those that have settings. The second gives UNSET if no user's batch of this name has any. */
void store_batch_settings_each(void (*visit)(batch_id batch));
int64_t store_batch_any_user(const char *name);

bool store_batch_has_unfinished(batch_id batch);
/* When it last started a job, or UNSET. It reads all of them. */
int64_t store_batch_last_start(batch_id batch);
/* Adds its unfinished jobs that have neither afterAny nor afterFailure. */
void store_batch_select_rest(batch_id batch, id_set *out);

/* These look at its jobs from the id `from` on. The first gives UNSET if all have ended. */
int64_t store_batch_first_unfinished(batch_id batch, int64_t from);
typedef struct {
    int64_t counts[JOB_STATE_COUNT];
    int64_t last_job; /* 0 if there is none, like the next */
    int64_t last_failure;
    int64_t unneeded; /* see store_job_is_unneeded */
} batch_tally;
batch_tally store_batch_tally(batch_id batch, int64_t from);
