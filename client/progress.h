/* A progress bar on stderr, for a terminal. */
#pragma once

#include <jansson.h>
#include <stdint.h>

typedef struct {
    int64_t total;
    int64_t started_at_ms;
    int64_t ended_at_start; /* which do not count for the rate */
} progress;

/* `counts` has the number of jobs in each state. */
void progress_draw(const progress *self, const json_t *counts);
void progress_erase(void);

int64_t progress_count(const json_t *counts, unsigned states);
