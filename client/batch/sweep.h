/* Combines lists of values into the values of each job. A job's are worked out when they are asked for, so a grid takes
 * no more memory than its lists. Pure functions. */
#pragma once

#include "client/batch/placeholder.h"
#include "client/batch/value_list.h"

enum { MOST_COMBINATIONS = 10000000 };

typedef struct {
    const char *name; /* for messages */
    value_list list;
    bool is_file;
    bool joins_previous; /* it moves in step with the source before it */
    /* Set by sweep_arrange: combination N takes the row N / stride % length. */
    size_t stride;
    size_t length;
} sweep_source;

typedef struct {
    sweep_source *sources;
    size_t source_count;
    bool is_linked; /* the sources go side by side, and the shorter ones start again */
    size_t per_job; /* combinations */
    bool has_columns;
    /* Set by sweep_arrange. */
    size_t combinations;
    size_t job_count;
    column_set columns;
} sweep;

sweep_source *sweep_add_source(sweep *self, const char *name);

/* Once all sources have their values. */
bool sweep_arrange(sweep *self, problem *why);

/* Replaces what `out` holds. The values point into the sweep. */
void sweep_find_values(const sweep *self, size_t job, job_values *out);

/* The line of a file that a job comes from, or 0 if there is no single one. */
size_t sweep_line_of(const sweep *self, size_t job);
