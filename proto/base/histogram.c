#include "proto/base/histogram.h"

const double HISTOGRAM_UPPER_BOUNDS[] = {0.001, 0.0025, 0.005, 0.01, 0.025, 0.1,  0.25,  1,     2.5,
                                         10,    30,     60,    300,  900,   3600, 14400, 43200, 86400};

void histogram_observe(histogram *self, double seconds) {
    int bucket = 0;
    while (bucket < HISTOGRAM_BOUNDS && seconds > HISTOGRAM_UPPER_BOUNDS[bucket])
        bucket++;
    self->counts[bucket]++;
    self->sum += seconds > 0 ? seconds : 0; /* the wall clock may have gone back */
}

void histogram_add(histogram *self, const histogram *more) {
    for (int bucket = 0; bucket <= HISTOGRAM_BOUNDS; bucket++)
        self->counts[bucket] += more->counts[bucket];
    self->sum += more->sum;
}

json_t *histogram_to_json(const histogram *self) {
    json_t *counts = json_array();
    for (int bucket = 0; bucket <= HISTOGRAM_BOUNDS; bucket++)
        json_array_append_new(counts, json_integer(self->counts[bucket]));
    return json_pack("{sosf}", "counts", counts, "sum", self->sum);
}
