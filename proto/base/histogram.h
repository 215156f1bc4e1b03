/* Durations, counted in buckets that are the same everywhere. All zero is empty. Not locked; nothing to free. */
#pragma once

#include <jansson.h>
#include <stdint.h>

enum { HISTOGRAM_BOUNDS = 18 };

/* In seconds. One more bucket takes what is longer. */
extern const double HISTOGRAM_UPPER_BOUNDS[HISTOGRAM_BOUNDS];

typedef struct {
    int64_t counts[HISTOGRAM_BOUNDS + 1];
    double sum;
} histogram;

void histogram_observe(histogram *self, double seconds);
void histogram_add(histogram *self, const histogram *more);

/* A new object: `counts`, for each bucket by itself, and `sum`. */
json_t *histogram_to_json(const histogram *self);
