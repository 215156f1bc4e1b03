/* Durations, sizes and times as users write them. Pure functions; durations and times are in milliseconds. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UNSET INT64_MIN
#define UNBOUNDED INT64_MAX

#define SECOND_MS INT64_C(1000)
#define DAY_MS (86400 * SECOND_MS)
#define LONGEST_DURATION_MS (36500 * DAY_MS)
#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)
#define LARGEST_SIZE (INT64_C(1) << 60)

typedef struct {
    char text[48];
} units_text;

static inline int64_t value_or(int64_t value, int64_t fallback) {
    return value == UNSET ? fallback : value;
}

bool units_parse_integer(const char *text, int64_t *value);
bool units_parse_duration(const char *text, int64_t *milliseconds);
bool units_seconds_to_duration(double seconds, int64_t *milliseconds);
bool units_parse_size(const char *text, int64_t *bytes);
bool units_parse_time(const char *text, int64_t *milliseconds);

/* Durations and sizes are rounded, for people to read. */
units_text units_format_duration(int64_t milliseconds);
units_text units_format_size(int64_t bytes);
units_text units_format_time(int64_t milliseconds);
/* For a setting, which must not be rounded. */
units_text units_format_exact_duration(int64_t milliseconds);
