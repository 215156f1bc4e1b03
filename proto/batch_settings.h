/* What is stored with a batch, and holds for all its jobs. Use it with BATCH_FIELDS and the functions of field.h. */
#pragma once

#include "proto/field.h"

typedef struct {
    int64_t max_running;
    int64_t start_interval;
    int64_t fail_fast;
} batch_settings;

#define NO_BATCH_SETTINGS ((batch_settings){UNSET, UNSET, UNSET})

/* The rows, for any table whose record has the settings at this offset. */
// clang-format off
#define BATCH_FIELD_ROWS(offset)                                                                                       \
    {"maxRunning", FIELD_INTEGER, (offset) + offsetof(batch_settings, max_running), 1, INT32_MAX,                      \
     .in_cluster = CLUSTER_QUEUE},                                                                                     \
    {"startInterval", FIELD_DURATION, (offset) + offsetof(batch_settings, start_interval), .option = "stagger",        \
     .in_cluster = CLUSTER_QUEUE},                                                                                     \
    {"failFast", FIELD_BOOLEAN, (offset) + offsetof(batch_settings, fail_fast), .in_cluster = CLUSTER_QUEUE}
// clang-format on

extern const field BATCH_FIELDS[];

bool batch_settings_are_set(const batch_settings *self);
