/* Turns lines of commands or of JSON into jobs, and checks every one. The caller frees the result. */
#pragma once

#include "proto/job_spec.h"

typedef struct {
    bool is_json;
    char separator;
    const job_spec *defaults;
    bool checks_programs; /* whether to warn of a line whose program is missing */
} line_format;

typedef struct {
    size_t end;  /* in `json` */
    size_t line; /* from 1 */
} job_line;

typedef struct {
    buffer json; /* each job as an object */
    job_line *jobs;
    size_t count;
    /* For each job that names earlier lines, by its index as text: an object of its fields that have such names. Those
     * are left out of `json`. In their arrays, -1 stands for the first job, -2 for the second, and so on. */
    json_t *references;
    json_t *by_name; /* the same numbers, for the lines so far */
} job_lines;

/* It overwrites the separators in `input`. An error names the line. */
bool job_lines_parse(const line_format *format, buffer *input, job_lines *out, problem *why);
void job_lines_add_json(const job_lines *self, size_t job, buffer *out);
/* That job's member of `references`, or NULL. */
json_t *job_lines_references_of(const job_lines *self, size_t job);
void job_lines_free(job_lines *self);

/* Appends a command or an argument as JSON. It fails for one that Linux would not pass on. */
bool job_lines_add_argument(buffer *json, const char *text, size_t size, problem *why);
