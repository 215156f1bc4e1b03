/* Makes a job of each set of values, from the command and the options that have placeholders.
 * Wrong usage ends the program. What it holds lasts until then. */
#pragma once

#include "client/batch/sweep.h"
#include "client/batch/template.h"
#include "client/options.h"

typedef struct {
    const field *job_field;
    const char *given;
    size_t name_length; /* of a variable, in `given` */
    template text;
} option_template;

typedef struct {
    sweep values;
    template command;
    option_template *options; /* those of one field follow each other */
    size_t option_count;
    job_values current;
    buffer filled;
    bool has_warned; /* of an empty value */
} sweep_jobs;

/* `values` must have been read. The command is --shell, or so many of the verb's words. Returns the command line
 * without the options that differ from job to job; the caller frees its `given`. */
invocation sweep_jobs_prepare(sweep_jobs *self, const invocation *command, size_t word_count);

/* Appends the job as an object. A relative --cwd starts from `directory`. */
bool sweep_jobs_add_json(sweep_jobs *self, size_t job, const char *directory, buffer *out, problem *why);

/* Appends the job's values, with spaces between them. */
void sweep_jobs_add_values(sweep_jobs *self, size_t job, buffer *out);

/* Whether the option with this very text has placeholders. */
bool sweep_jobs_fills(const sweep_jobs *self, const char *given);
