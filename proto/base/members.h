/* Members of a JSON object, which may be NULL. Any thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* "", 0, false and UNSET where there is none. */
const char *text_at(const json_t *object, const char *key);
int64_t integer_at(const json_t *object, const char *key);
bool is_true_at(const json_t *object, const char *key);
int64_t time_at(const json_t *object, const char *key);

bool has_text(const json_t *object, const char *key, const char *text);
