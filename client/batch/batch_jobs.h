/* The jobs that a `batch` command line describes, whether by lines or by values. Wrong usage or input ends the program
 * before any is submitted. They last until the program ends. */
#pragma once

#include "client/batch/job_lines.h"
#include "client/batch/sweep_jobs.h"

typedef struct {
    size_t count;
    job_spec defaults;
    const char *source; /* for messages */
    bool is_sweep;
    job_lines lines;
    sweep_jobs sweep;
} batch_jobs;

void batch_jobs_read(batch_jobs *out, const invocation *command);

/* A job's own fields: appended as an object, or as a new one. The first call for a job may find fault with it. */
void batch_jobs_add_json(batch_jobs *self, size_t job, buffer *out);
json_t *batch_jobs_to_json(batch_jobs *self, size_t job);

/* Appends its values, or else its name or command. It fits an output_order. */
void batch_jobs_add_tag(void *jobs, size_t job, buffer *out);

/* How a user counts the jobs: by "line" or by "combination". */
const char *batch_jobs_unit(const batch_jobs *self);
size_t batch_jobs_number_of(const batch_jobs *self, size_t job);
_Noreturn void batch_jobs_blame(const batch_jobs *self, size_t job, const char *cause);
