/* Writes new jobs, many to a statement, which takes SQLite half the time. Store thread only.
 *
 * An inserted job may be held back. The caller must flush before it runs any other statement, which sql() checks. */
#pragma once

#include "daemon/store/job_rows.h"

/* What is stored with a job beside its row. All of it must stay until the flush. */
typedef struct {
    const job_spec *spec; /* its `user` is the name that is reported */
    const buffer *batch;
    job_blobs blobs;
} job_details;

void store_job_insert(const job_row *job, const job_details *details);
void store_jobs_flush(void);

/* What its user is charged for a job's row. */
int64_t store_job_text_size(const job_spec *spec);
/* What that counts for each parent, as JOB_TEXT_SIZE does. */
enum { EDGE_BYTES = 32 };
