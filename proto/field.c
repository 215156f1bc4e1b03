#include "proto/field.h"

#include "proto/base/environment.h"
#include "proto/base/id_set.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/needs.h"

#include <ctype.h>
#include <inttypes.h>

static bool is_json(const field *self) {
    return self->kind >= FIELD_OBJECT;
}

const field *field_find(const field *table, const char *name) {
    for (; table->name; table++)
        if (*table->name == *name && strcmp(table->name, name) == 0)
            return table;
    return NULL;
}

static void report_unknown(const field *table, const char *name, const char *what, problem *why) {
    text_suggestion suggestion = {.word = name};
    for (; table->name; table++)
        text_suggest(&suggestion, table->name);
    problem_set(why, PROBLEM_BAD_REQUEST, "unknown %s \"%.80s\"%s", what, name,
                text_suggestion_hint(&suggestion, "\"", "\"").text);
}

const field *field_find_loosely(const field *table, const char *name, const char *what, problem *why) {
    for (const field *entry = table; entry->name; entry++)
        if (strcasecmp(entry->name, name) == 0)
            return entry;
    report_unknown(table, name, what, why);
    return NULL;
}

bool field_is_set(const field *self, const void *record) {
    const void *value = field_member(self, record);
    if (field_is_number(self))
        return *(const int64_t *)value != UNSET;
    return is_json(self) ? *(json_t *const *)value != NULL : ((const buffer *)value)->data != NULL;
}

static void reset(const field *self, void *record) {
    void *value = field_member(self, record);
    if (field_is_number(self))
        *(int64_t *)value = UNSET;
    else if (is_json(self))
        *(json_t **)value = NULL;
    else
        *(buffer *)value = (buffer){0};
}

static void release(const field *self, void *record) {
    if (is_json(self))
        json_decref(*(json_t **)field_member(self, record));
    else if (!field_is_number(self))
        buffer_free(field_member(self, record));
    reset(self, record);
}

bool field_check_name(const char *name, problem *why) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || (length && name[length] && strchr("-_.", name[length])))
        length++;
    return (length && length <= LONGEST_NAME && !name[length]) ||
           FAIL_BAD(why,
                    "\"%.80s\" is no valid name: use up to %d letters, digits, \"-\", \"_\" and \".\", "
                    "and start with a letter or digit",
                    name, LONGEST_NAME);
}

static bool read_choice(const char *const *choices, const char *text, int64_t *number) {
    for (*number = 0; choices[*number]; ++*number)
        if (strcasecmp(choices[*number], text) == 0)
            return true;
    return false;
}

static bool read_number(const field *self, const json_t *value, int64_t *number) {
    const char *text = json_string_value(value);
    *number = json_integer_value(value);
    switch (self->kind) {
    case FIELD_BOOLEAN:
        *number = json_is_true(value);
        return json_is_boolean(value);
    case FIELD_DURATION:
        return text ? units_parse_duration(text, number)
                    : json_is_number(value) && units_seconds_to_duration(json_number_value(value), number);
    case FIELD_SIZE:
        return text ? units_parse_size(text, number) : json_is_integer(value);
    case FIELD_TIME:
        return text && units_parse_time(text, number);
    case FIELD_CHOICE:
        return text && read_choice(self->choices, text, number);
    case FIELD_UMASK:
        if (!text)
            return json_is_integer(value);
        *number = strtoll(text, NULL, 8);
        return *text && !text[strspn(text, "01234567")];
    default:
        return json_is_integer(value);
    }
}

static void describe_number(const field *self, buffer *out) {
    switch (self->kind) {
    case FIELD_BOOLEAN:
        buffer_add_text(out, "true or false");
        break;
    case FIELD_DURATION:
        buffer_format(out, "a duration%s such as 250ms, 30s, 1h30m or 2d", self->minimum ? " above zero," : "");
        break;
    case FIELD_SIZE:
        buffer_add_text(out, "a size such as 4096, 64M or 64MiB");
        if (self->minimum)
            buffer_format(out, ", at least %s", units_format_size(self->minimum).text);
        break;
    case FIELD_TIME:
        buffer_add_text(out, "an RFC 3339 time such as 2027-03-28T09:00:00Z");
        break;
    case FIELD_UMASK:
        buffer_add_text(out, "an octal mask such as 022");
        break;
    case FIELD_CHOICE:
        for (const char *const *choice = self->choices; *choice; choice++)
            buffer_format(out, "%s%s", choice == self->choices ? "one of " : ", ", *choice);
        break;
    default:
        buffer_format(out, "a whole number from %" PRId64 " to %" PRId64, self->minimum, self->maximum);
    }
    if (self->may_be_unbounded)
        buffer_add_text(out, ", or unbounded");
}

static bool parse_number(const field *self, const json_t *value, int64_t *out, problem *why) {
    if (self->may_be_unbounded && json_is_string(value) && strcasecmp(json_string_value(value), "unbounded") == 0) {
        *out = UNBOUNDED;
        return true;
    }
    int64_t number;
    bool has_range = self->minimum || self->maximum;
    if (read_number(self, value, &number) && (!has_range || (number >= self->minimum && number <= self->maximum))) {
        *out = number;
        return true;
    }
    buffer expected = {0};
    describe_number(self, &expected);
    char *given = json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT);
    problem_set(why, PROBLEM_BAD_REQUEST, "must be %s, not %.80s", expected.data, given);
    free(given);
    buffer_free(&expected);
    return false;
}

static bool parse_bytes(const field *self, const json_t *value, buffer *out, problem *why) {
    size_t start = out->size;
    if (!text_from_json(value, out))
        return FAIL_BAD(why, "must be a string, or {\"base64\":...} with valid base64");
    size_t size = out->size - start;
    if (self->kind != FIELD_DATA && memchr(out->data + start, 0, size))
        return FAIL_BAD(why, "must not hold a NUL");
    if (self->kind == FIELD_NAME)
        return strcmp(out->data, WIDE_POOL) == 0 || field_check_name(out->data, why);
    if (size < (size_t)self->minimum)
        return FAIL_BAD(why, "must not be empty");
    return size <= (size_t)self->maximum ||
           FAIL(why, PROBLEM_TOO_LARGE, "has %zu bytes, and the limit is %" PRId64, size, self->maximum);
}

static bool parse_words(const field *self, const json_t *array, buffer *out, problem *why) {
    if (!json_array_size(array))
        return FAIL_BAD(why, "must be an array of one or more strings");
    for (size_t i = 0; i < json_array_size(array); i++) {
        if (!parse_bytes(self, json_array_get(array, i), out, why))
            return FAIL_AT(why, "word %zu ", i + 1);
        buffer_add_word(out, "");
    }
    return *out->data || FAIL_BAD(why, "the program's name must not be empty");
}

/* Replaces `labels` with a copy that has the label too. */
static void add_label(buffer *labels, const char *label) {
    buffer sorted = {0};
    BUFFER_EACH_WORD (each, labels)
        if (strcmp(each, label) < 0)
            buffer_add_word(&sorted, each);
    buffer_add_word(&sorted, label);
    BUFFER_EACH_WORD (each, labels)
        if (strcmp(each, label) > 0)
            buffer_add_word(&sorted, each);
    buffer_free(labels);
    *labels = sorted;
}

static bool parse_label(const field *self, const json_t *value, buffer *out, problem *why) {
    int64_t choice;
    if (self->choices) {
        if (!parse_number(&(field){.kind = FIELD_CHOICE, .choices = self->choices}, value, &choice, why))
            return false;
        add_label(out, self->choices[choice]);
        return true;
    }
    buffer label = {0};
    bool is_valid =
        (parse_bytes(self, value, &label, why) || FAIL_AT(why, self->check_label ? "a value " : "a name ")) &&
        (!self->check_label || self->check_label(label.data, why));
    if (is_valid)
        add_label(out, label.data);
    buffer_free(&label);
    return is_valid;
}

static bool parse_labels(const field *self, const json_t *array, buffer *out, problem *why) {
    size_t most = self->most_labels ? self->most_labels : MOST_LABELS;
    const char *items = self->check_label ? "values" : "names";
    if (json_is_string(array) && (self->check_label || self->choices))
        return parse_label(self, array, out, why);
    if (!json_is_array(array))
        return FAIL_BAD(why, "must be an array of %s", items);
    if (json_array_size(array) > most)
        return FAIL(why, PROBLEM_TOO_LARGE, "may hold at most %zu %s", most, items);
    buffer_reserve(out, 0);
    for (size_t i = 0; i < json_array_size(array); i++)
        if (!parse_label(self, json_array_get(array, i), out, why))
            return false;
    return true;
}

static bool parse_ids(const field *self, const json_t *array, buffer *out, problem *why) {
    if (!json_is_array(array))
        return FAIL_BAD(why, "must be an array of job ids");
    if (json_array_size(array) > (size_t)self->maximum)
        return FAIL(why, PROBLEM_TOO_LARGE, "may name at most %" PRId64 " jobs", self->maximum);
    buffer_reserve(out, 0);
    for (size_t i = 0; i < json_array_size(array); i++) {
        const json_t *item = json_array_get(array, i);
        if (!json_is_integer(item))
            return FAIL_BAD(why, "must hold only job ids");
        int64_t id = json_integer_value(item);
        buffer_add(out, &id, sizeof id);
    }
    return true;
}

static bool parse_value(const field *self, void *out, const json_t *value, problem *why) {
    switch (self->kind) {
    case FIELD_NAME:
    case FIELD_TEXT:
    case FIELD_DATA:
        return parse_bytes(self, value, out, why);
    case FIELD_WORDS:
        return parse_words(self, value, out, why);
    case FIELD_LABELS:
        return parse_labels(self, value, out, why);
    case FIELD_NEEDS:
        return needs_from_json(value, out, why);
    case FIELD_ENVIRONMENT:
        return environment_from_json(value, out, why);
    case FIELD_IDS:
        return parse_ids(self, value, out, why);
    case FIELD_OBJECT:
    case FIELD_ARRAY:
        if (json_typeof(value) != (self->kind == FIELD_OBJECT ? JSON_OBJECT : JSON_ARRAY))
            return FAIL_BAD(why, "must be an %s", self->kind == FIELD_OBJECT ? "object" : "array");
        *(json_t **)out = json_incref((json_t *)value);
        return true;
    default:
        return parse_number(self, value, out, why);
    }
}

bool field_parse(const field *self, void *record, const json_t *value, problem *why) {
    release(self, record);
    if (json_is_null(value) || parse_value(self, field_member(self, record), value, why))
        return true;
    release(self, record);
    return FAIL_AT(why, "%s: ", self->name);
}

static json_t *id_from_text(const char *text) {
    int64_t id;
    return units_parse_integer(text, &id) ? json_integer(id) : json_null();
}

static json_t *label_from_text(const char *text) {
    size_t length = strlen(text);
    while (length && isblank((unsigned char)text[length - 1]))
        length--;
    return text_to_json(text, length);
}

static json_t *array_from_text(const char *text, json_t *(*read_item)(const char *text)) {
    json_t *array = json_array();
    char *copy = memory_string(text);
    char *rest = copy;
    for (char *item; (item = strsep(&rest, ","));)
        json_array_append_new(array, read_item(item + strspn(item, " \t")));
    free(copy);
    return array;
}

bool field_parse_text(const field *self, void *record, const char *text, problem *why) {
    static const char *const booleans[] = {"false", "true", "no", "yes", "off", "on", "0", "1", NULL};
    int64_t number;
    json_t *value;
    if (self->kind == FIELD_INTEGER && units_parse_integer(text, &number))
        value = json_integer(number);
    else if (self->kind == FIELD_BOOLEAN && read_choice(booleans, text, &number))
        value = json_boolean(number % 2);
    else if (self->kind == FIELD_IDS)
        value = array_from_text(text, id_from_text);
    else if (self->kind == FIELD_LABELS)
        value = array_from_text(text, label_from_text);
    else
        value = text_to_json(text, strlen(text));
    bool valid = field_parse(self, record, value, why);
    json_decref(value);
    return valid;
}

bool field_add_label(const field *self, void *record, const char *text, problem *why) {
    json_t *before = field_to_json(self, record);
    json_t *labels =
        self->choices ? array_from_text(text, label_from_text) : json_pack("[o]", text_to_json(text, strlen(text)));
    json_array_extend(labels, before);
    bool is_valid = field_parse(self, record, labels, why);
    if (!is_valid)
        field_parse(self, record, before, why);
    json_decref(before);
    json_decref(labels);
    return is_valid;
}

json_t *field_number_to_json(field_kind kind, int64_t value) {
    if (value == UNSET)
        return json_null();
    if (value == UNBOUNDED)
        return json_string_nocheck("unbounded");
    switch (kind) {
    case FIELD_BOOLEAN:
        return json_boolean(value);
    case FIELD_DURATION:
        return value % 1000 ? json_real((double)value / 1000) : json_integer(value / 1000);
    case FIELD_TIME:
        return json_string_nocheck(units_format_time(value).text);
    case FIELD_UMASK:
        return json_sprintf("%04o", (unsigned)value);
    default:
        return json_integer(value);
    }
}

json_t *field_to_json(const field *self, const void *record) {
    if (!field_is_set(self, record))
        return json_null();
    const void *value = field_member(self, record);
    if (self->kind == FIELD_CHOICE)
        return json_string_nocheck(self->choices[*(const int64_t *)value]);
    if (field_is_number(self))
        return field_number_to_json(self->kind, *(const int64_t *)value);
    if (is_json(self))
        return json_incref(*(json_t *const *)value);
    const buffer *bytes = value;
    if (self->kind == FIELD_ENVIRONMENT)
        return environment_to_json(bytes);
    if (self->kind == FIELD_NEEDS)
        return needs_to_json(bytes->data);
    if (self->kind != FIELD_WORDS && self->kind != FIELD_LABELS && self->kind != FIELD_IDS)
        return text_to_json(bytes->data, bytes->size);
    json_t *array = json_array();
    if (self->kind == FIELD_IDS)
        for (size_t i = 0; i < bytes->size / sizeof(int64_t); i++)
            json_array_append_new(array, json_integer(((const int64_t *)(const void *)bytes->data)[i]));
    else
        BUFFER_EACH_WORD (word, bytes)
            json_array_append_new(array, text_to_json(word, strlen(word)));
    return array;
}

void fields_init(const field *table, void *record) {
    for (; table->name; table++)
        reset(table, record);
}

void fields_free(const field *table, void *record) {
    for (; table->name; table++)
        release(table, record);
}

void fields_init_with_defaults(const field *table, void *record) {
    fields_init(table, record);
    problem never;
    for (; table->name; table++)
        if (table->usual)
            field_parse_text(table, record, table->usual, &never);
}

bool fields_check_for_cluster(const field *table, const void *record, problem *why) {
    for (; table->name; table++)
        if (!table->in_cluster && field_is_set(table, record))
            return FAIL_BAD(why, "%s: a cluster cannot honour this field; leave it out, or use one node's own daemon",
                            table->name);
    return true;
}

bool fields_parse(const field *table, void *record, const json_t *object, const char *what, problem *why) {
    if (!json_is_object(object))
        return FAIL_BAD(why, "must be a JSON object");
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        const field *entry = field_find(table, name);
        if (!entry)
            report_unknown(table, name, what, why);
        if (!entry || !field_parse(entry, record, value, why))
            return false;
    }
    return true;
}

json_t *fields_to_json(const field *table, const void *record) {
    json_t *object = json_object();
    for (; table->name; table++)
        if (field_is_set(table, record))
            json_object_set_new_nocheck(object, table->name, field_to_json(table, record));
    return object;
}

static void fill_missing(const field *table, void *record, const void *defaults, bool borrow) {
    for (; table->name; table++) {
        if (!field_is_set(table, defaults) || field_is_set(table, record))
            continue;
        const void *from = field_member(table, defaults);
        void *to = field_member(table, record);
        if (field_is_number(table))
            *(int64_t *)to = *(const int64_t *)from;
        else if (is_json(table))
            *(json_t **)to = borrow ? *(json_t *const *)from : json_incref(*(json_t *const *)from);
        else if (borrow)
            *(buffer *)to = *(const buffer *)from;
        else
            buffer_add(to, ((const buffer *)from)->data, ((const buffer *)from)->size);
    }
}

void fields_copy_missing(const field *table, void *record, const void *defaults) {
    fill_missing(table, record, defaults, false);
}

void fields_borrow_missing(const field *table, void *record, const void *defaults) {
    fill_missing(table, record, defaults, true);
}
