/* What monitoring wants to know of a pool beyond its executor's counts. Store thread, inside a transaction. */
#pragma once

#include "daemon/store/job_rows.h"
#include "proto/base/histogram.h"

struct pool;

typedef struct {
    int64_t waiting;
    int64_t results[JOB_STATE_COUNT];
    histogram queue_wait;
    histogram run_time;
} meter_readings;

/* All zero to begin with. */
typedef struct {
    meter_readings stored;
    meter_readings pending; /* of the transaction in progress */
    bool has_pending;
    bool has_counted_waiting;
    int64_t queue_cursor;
} pool_meters;

/* After the job's row has been written. `before` is UNSET for a new job. */
void meters_note_state(const job_row *job, int64_t before);

/* While the row still says when it was queued. */
void meters_note_start(const job_row *job, int64_t started_at);
void meters_note_result(const job_row *job, const attempt_result *result);

/* Adds the pool's figures to its stats. */
void meters_describe(struct pool *home, json_t *stats);
