/* Writes what `update`, `pause` and `first` change of a stored job, and keeps what its earlier attempts ran with. Store
 * thread only. */
#pragma once

#include "daemon/model/job.h"

/* The members of the row that are not its state. */
void store_job_save_settings(const job_row *job);

/* Writes the fields that `named` has. Of these, `env` and `stdin` go into blobs, and are charged to the payer. */
void store_job_save_fields(const job_row *job, const job_spec *whole, const json_t *named, int64_t payer);

/* Before a change of the program or the output limit. The caller then sets `has_past_settings`. */
void store_past_settings_add(const job_row *job);
void store_past_settings_remove(const job_row *job);
/* Fills in `command`, `argv` and `output_limit` of a spec that the caller frees. False if they are the job's present
 * ones. */
bool store_past_settings_load(const job_row *job, int64_t attempt, job_spec *spec);
int64_t store_attempt_output_limit(const job_row *job, int64_t attempt);

/* A lead above that of every unfinished job. */
int64_t store_lead_next(void);
void store_lead_add(const job_row *job);
/* Takes its lead from a job that has ended. */
void store_lead_remove(job_row *job);
