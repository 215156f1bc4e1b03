#include "client/batch/sweep.h"

#include "proto/base/memory.h"

#include <sys/param.h>

sweep_source *sweep_add_source(sweep *self, const char *name) {
    self->sources = memory_grow(self->sources, self->source_count, sizeof *self->sources);
    self->sources[self->source_count] = (sweep_source){.name = name};
    return &self->sources[self->source_count++];
}

/* Sources that move in step end with the shortest. */
static void find_lengths(sweep *self) {
    sweep_source *sources = self->sources;
    for (size_t i = 0; i < self->source_count; i++)
        sources[i].length =
            MIN(sources[i].list.count, i && sources[i].joins_previous ? sources[i - 1].length : SIZE_MAX);
    for (size_t i = self->source_count; i-- > 1;)
        if (sources[i].joins_previous)
            sources[i - 1].length = sources[i].length;
}

bool sweep_arrange(sweep *self, problem *why) {
    find_lengths(self);
    size_t width = 0;
    bool has_empty = false;
    self->combinations = 1;
    for (size_t i = self->source_count; i--;) { /* the last changes fastest */
        sweep_source *source = &self->sources[i];
        width += source->list.width;
        has_empty = has_empty || !source->length;
        source->stride = self->is_linked ? 1 : self->combinations;
        if (self->is_linked)
            self->combinations = MAX(self->combinations, source->length);
        else if (!i || !source->joins_previous)
            self->combinations *= source->length;
        if (source->stride > 1 && self->combinations > MOST_COMBINATIONS)
            return FAIL(why, PROBLEM_TOO_LARGE, "the lists have more than %d combinations", MOST_COMBINATIONS);
    }
    self->combinations = has_empty ? 0 : self->combinations;
    self->job_count = (self->combinations + self->per_job - 1) / self->per_job;
    self->columns = (column_set){self->has_columns ? width * self->per_job : 0, self->sources->list.names};
    return true;
}

void sweep_find_values(const sweep *self, size_t job, job_values *out) {
    buffer_truncate(&out->pointers, 0);
    out->number = job + 1;
    out->is_short = (job + 1) * self->per_job > self->combinations;
    for (size_t at = job * self->per_job; at < MIN((job + 1) * self->per_job, self->combinations); at++) {
        for (const sweep_source *source = self->sources; source < self->sources + self->source_count; source++) {
            buffer row = value_list_row(&source->list, at / source->stride % source->length);
            BUFFER_EACH_WORD (value, &row)
                buffer_add(&out->pointers, (const void *)&value, sizeof value);
        }
    }
}

size_t sweep_line_of(const sweep *self, size_t job) {
    return self->source_count == 1 && self->sources->is_file ? self->sources->list.rows[job * self->per_job].line : 0;
}
