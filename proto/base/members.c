#include "proto/base/members.h"

#include "proto/base/units.h"

#include <string.h>

const char *text_at(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

int64_t integer_at(const json_t *object, const char *key) {
    return json_integer_value(json_object_get(object, key));
}

bool is_true_at(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

int64_t time_at(const json_t *object, const char *key) {
    int64_t time;
    return units_parse_time(text_at(object, key), &time) ? time : UNSET;
}

bool has_text(const json_t *object, const char *key, const char *text) {
    return strcmp(text_at(object, key), text) == 0;
}
