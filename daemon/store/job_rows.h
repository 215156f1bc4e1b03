/* Jobs and their attempts in the database. Store thread only. */
#pragma once

#include "daemon/model/job.h"

#include <sqlite3.h>

/* The ids of the blobs that a job uses. */
typedef struct {
    int64_t shared_env;
    int64_t own_env;
    int64_t input;
} job_blobs;

int64_t store_job_highest_id(void);

bool store_job_load(int64_t id, job_row *job);

/* Only for lifecycle.c. */
void store_job_update(const job_row *job);

/* Fills in a spec that the caller frees, with the defaults. Environment and input are large, and `after` is
 * store_edges_parents'. */
void store_job_load_spec(const job_row *job, bool with_env_and_input, job_spec *spec, buffer *batch);

void store_job_load_variables(int64_t id, buffer *out);
void store_job_load_labels(int64_t id, buffer *name, buffer *batch);

/* Into an empty buffer; see model/demand.h. The second is for this folder, and reads a query's
 * DEMAND_COLUMNS, or only the first of them. */
void store_job_load_demand(const job_row *job, buffer *demand);
void store_job_read_demand(sqlite3_stmt *row, int column, const buffer *batch, buffer *demand);
int64_t store_demand_user(int64_t uid);
#define DEMAND_COLUMNS "uid, needs, locks"
#define HAS_DEMAND "(needs IS NOT NULL OR locks IS NOT NULL)"

/* The job that holds a key or a unique value, or UNSET. */
int64_t store_job_with_key(int64_t uid, const buffer *key);
int64_t store_job_with_unique(int64_t uid, const buffer *value);

/* Another job that holds the key or unique value of this ended one, or UNSET. */
int64_t store_job_rival(const job_row *job);

/* Keeps the result of the job's latest attempt, for when another follows. */
void store_attempt_archive(const job_row *job, const attempt_result *result);

/* False for an attempt that has not started. */
bool store_attempt_load(const job_row *job, int64_t attempt, attempt_result *result);
