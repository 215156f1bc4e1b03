/* An environment as NUL-terminated NAME=VALUE words, sorted by name, so that equal ones have equal bytes and two can
 * be merged in one pass. Pure functions; results are appended to the caller's buffer. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"

/* What Linux allows for one argument or variable, less its NUL. */
#define LONGEST_ARGUMENT (128 * 1024 - 1)

bool environment_from_json(const json_t *object, buffer *out, problem *why);
json_t *environment_to_json(const buffer *environment);

/* Appends `under` with the variables of `over` laid on top. */
void environment_merge(buffer *out, const buffer *under, const buffer *over);

/* Appends a variable. The caller keeps the order of names. */
void environment_add(buffer *out, const char *name, const char *value);
void environment_add_number(buffer *out, const char *name, long long value);

/* Adds or replaces one variable, given as NAME=VALUE. */
void environment_set(buffer *environment, const char *assignment);
/* The same in two parts. A NULL value changes nothing. */
void environment_set_value(buffer *environment, const char *name, const char *value);

/* NULL if it is not set. */
const char *environment_get(const buffer *environment, const char *name);

/* Appends what every job starts from. */
void environment_add_defaults(buffer *out, const char *user, const char *home, const char *shell);
