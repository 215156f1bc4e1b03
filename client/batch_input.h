/* Turns a batch's input into jobs, and checks every one before any is submitted. The caller frees the result. */
#pragma once

#include "proto/job_spec.h"

typedef enum { INPUT_COMMANDS, INPUT_JSON_LINES, INPUT_VALUES_FOR_WORDS, INPUT_VALUES_FOR_SHELL } input_kind;

typedef struct {
    input_kind kind;
    char separator;
    const buffer *template; /* for values */
    const job_spec *defaults;
    bool checks_programs; /* whether to warn of a line whose program is missing */
} input_format;

typedef struct {
    size_t end;  /* in `json` */
    size_t line; /* from 1 */
} batch_job;

typedef struct {
    buffer json; /* each job as an object and a comma */
    batch_job *jobs;
    size_t count;
    /* For each job that names earlier lines, by its index as text: an object of its fields that have such names. Those
     * are left out of `json`. In their arrays, -1 stands for the first job, -2 for the second, and so on. */
    json_t *references;
    json_t *by_name; /* the same numbers, for the lines so far */
} batch_jobs;

/* It overwrites the separators in `input`. An error names the line. */
bool batch_input_parse(const input_format *format, buffer *input, batch_jobs *out, problem *why);
/* That job's member of `references`, or NULL. */
json_t *batch_jobs_references_of(const batch_jobs *self, size_t job);
void batch_jobs_free(batch_jobs *self);
