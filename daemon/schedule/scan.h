/* Reads the schedules that come from files: the config's sections and the crontabs. It blocks, and is for the config
 * thread, or the main thread at the start. What is wrong with a file is logged once. */
#pragma once

#include "daemon/store/schedule_rows.h"

typedef struct {
    int64_t serial; /* higher for a later config, and within one for a later scan */
    schedule_row *rows;
    size_t count;
    json_t *missing; /* the users and zones that were not found, whose lines are left out */
} schedule_scan;

/* `sources` is the config's. NULL if the files cannot be read just now. */
schedule_scan *scan_sources(const json_t *sources);
void scan_free(schedule_scan *self);

/* Whether the scan lacks this stored schedule only because its user or its zone was not found. */
bool scan_has_passed_over(const schedule_scan *self, const schedule_row *row, problem *why);
