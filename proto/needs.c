#include "proto/needs.h"

#include "proto/base/memory.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#define DIGITS "0123456789"

/* Reads at most two decimals, and returns where it stopped. */
static const char *read_number(const char *text, int64_t *amount) {
    for (*amount = 0; isdigit((unsigned char)*text) && *amount <= LARGEST_AMOUNT; text++)
        *amount = *amount * 10 + (*text - '0') * WHOLE;
    if (*text != '.')
        return text;
    text++;
    for (int64_t worth = WHOLE / 10; worth && isdigit((unsigned char)*text); worth /= 10)
        *amount += (*text++ - '0') * worth;
    return text;
}

static void copy_name(char *name, size_t longest, const char *text, size_t length) {
    memcpy(name, text, MIN(length, longest));
    name[MIN(length, longest)] = '\0';
}

bool needs_next(need *self) {
    const char *equals = self->rest ? strchr(self->rest, '=') : NULL;
    if (!equals)
        return false;
    copy_name(self->name, LONGEST_RESOURCE_NAME, self->rest, (size_t)(equals - self->rest));
    const char *after = read_number(equals + 1, &self->amount);
    self->devices = *after == ' ' ? after : NULL;
    const char *end = strchrnul(after, ',');
    self->rest = end + (*end == ',');
    return true;
}

bool needs_next_device(need_device *self) {
    size_t length = self->rest && *self->rest == ' ' ? strcspn(self->rest + 1, " ,") : 0;
    if (!length)
        return false;
    copy_name(self->name, LONGEST_DEVICE_NAME, self->rest + 1, length);
    self->rest += 1 + length;
    return true;
}

bool needs_is_built_in(const char *name) {
    return strcmp(name, CPUS) == 0 || strcmp(name, GPUS) == 0 || strcmp(name, MEMORY) == 0;
}

int64_t needs_amount(const char *text, const char *name) {
    NEEDS_EACH (each, text)
        if (strcmp(each.name, name) == 0)
            return each.amount;
    return UNSET;
}

units_text needs_format_number(int64_t amount) {
    units_text result;
    int length = snprintf(result.text, sizeof result.text, "%" PRId64 ".%02d", amount / WHOLE, (int)(amount % WHOLE));
    result.text[length - (amount % WHOLE == 0 ? 3 : amount % 10 == 0)] = '\0';
    return result;
}

units_text needs_format_amount(const char *name, int64_t amount) {
    return strcmp(name, MEMORY) == 0 ? units_format_size(amount / WHOLE) : needs_format_number(amount);
}

const char *needs_noun(const char *name, int64_t amount) {
    return strcmp(name, MEMORY) == 0                     ? "of " MEMORY
           : amount != WHOLE || !needs_is_built_in(name) ? name
           : strcmp(name, CPUS) == 0                     ? "cpu"
                                                         : "gpu";
}

void needs_add(buffer *out, const char *name, int64_t amount) {
    buffer_add_text(out, out->size ? "," : "");
    buffer_add_text(out, name);
    buffer_add_text(out, "=");
    buffer_add_text(out, needs_format_number(amount).text);
}

void needs_add_device(buffer *out, const char *device) {
    buffer_add_text(out, " ");
    buffer_add_text(out, device);
}

/* Appends it, and moves on. */
static bool take(buffer *out, need *self) {
    needs_add(out, self->name, self->amount);
    if (self->devices)
        buffer_add(out, self->devices, strcspn(self->devices, ","));
    return needs_next(self);
}

void needs_merge(buffer *out, const char *under, const char *over) {
    need lower = {.rest = under};
    need upper = {.rest = over};
    bool has_lower = needs_next(&lower);
    bool has_upper = needs_next(&upper);
    buffer_add_text(out, "");
    while (has_lower || has_upper) {
        int order = !has_upper ? -1 : !has_lower ? 1 : strcmp(lower.name, upper.name);
        if (order <= 0)
            has_lower = order < 0 ? take(out, &lower) : needs_next(&lower);
        if (order >= 0)
            has_upper = take(out, &upper);
    }
}

void needs_add_without(buffer *out, const char *text, const char *name) {
    need each = {.rest = text};
    for (bool has_more = needs_next(&each); has_more;)
        has_more = strcmp(each.name, name) == 0 ? needs_next(&each) : take(out, &each);
}

void needs_lay_over(buffer *self, const char *over) {
    buffer merged = {0};
    needs_merge(&merged, self->data, over);
    buffer_free(self);
    *self = merged;
}

bool needs_parse_name(const char *text, char name[LONGEST_RESOURCE_NAME + 1], problem *why) {
    size_t length = 0;
    for (; length < LONGEST_RESOURCE_NAME; length++) {
        unsigned char letter = (unsigned char)text[length];
        if (!isascii(letter) || !(isalpha(letter) || (length && letter && strchr(DIGITS "-_", letter))))
            break;
        name[length] = (char)tolower(letter);
    }
    name[length] = '\0';
    return (length && !text[length]) ||
           FAIL_BAD(why,
                    "\"%.80s\" is no valid name for a resource: use up to %d letters, digits, \"-\" and \"_\", and "
                    "start with a letter",
                    text, LONGEST_RESOURCE_NAME);
}

bool needs_parse_amount(const char *name, const char *text, int64_t *amount, problem *why) {
    bool is_memory = strcmp(name, MEMORY) == 0;
    bool is_count = strcmp(name, CPUS) == 0 || strcmp(name, GPUS) == 0;
    const char *rest = read_number(text, amount);
    bool is_valid = strpbrk(text, DIGITS) && !rest[strchr(text, '.') ? strspn(rest, "0") : 0];
    int64_t bytes;
    if (is_memory || (!is_valid && !is_count)) {
        is_valid = units_parse_size(text, &bytes);
        *amount = is_valid ? MIN(bytes, LARGEST_AMOUNT / WHOLE + 1) * WHOLE : 0;
    }
    if (*amount > LARGEST_AMOUNT)
        return FAIL_BAD(why, "%s: %.80s is more than any machine has", name, text);
    return is_valid ||
           FAIL_BAD(why, "%s: must be %s, not \"%.80s\"", name,
                    is_memory ? "a size such as 512M or 16G" : "0 or more, with at most two decimals", text);
}

static bool add_given(buffer *out, const char *given_name, const char *given_amount, problem *why) {
    char name[LONGEST_RESOURCE_NAME + 1];
    int64_t amount;
    if (!needs_parse_name(given_name, name, why) || !needs_parse_amount(name, given_amount, &amount, why))
        return false;
    size_t count = 0;
    NEEDS_EACH (each, out->data) {
        if (strcmp(each.name, name) == 0)
            return FAIL_BAD(why, "%s is named twice", name);
        count++;
    }
    if (count == MOST_RESOURCES)
        return FAIL(why, PROBLEM_TOO_LARGE, "may name at most %d resources", MOST_RESOURCES);
    buffer one = {0};
    needs_add(&one, name, amount);
    needs_lay_over(out, one.data);
    buffer_free(&one);
    return true;
}

static char *trim(char *text) {
    for (size_t length = strlen(text); length && isblank((unsigned char)text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

static bool parse_list(const char *text, buffer *out, problem *why) {
    char *copy = memory_string(text);
    bool is_valid = true;
    for (char *rest = copy, *amount; is_valid && (amount = strsep(&rest, ","));) {
        const char *name = trim(strsep(&amount, "="));
        is_valid = amount ? add_given(out, name, trim(amount), why)
                          : !*name || FAIL_BAD(why, "expected NAME=AMOUNT, as in cpus=2, not \"%.80s\"", name);
    }
    free(copy);
    return is_valid;
}

bool needs_from_json(const json_t *value, buffer *out, problem *why) {
    buffer_add_text(out, "");
    if (json_is_string(value))
        return parse_list(json_string_value(value), out, why);
    if (!json_is_object(value))
        return FAIL_BAD(why, "must be an object such as {\"cpus\":4,\"memory\":\"16G\"}");
    const char *name;
    const json_t *amount;
    json_object_foreach ((json_t *)value, name, amount) {
        char *text = json_is_string(amount)
                         ? memory_string(json_string_value(amount))
                         : memory_check(json_dumps(amount, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)));
        bool is_valid = json_is_null(amount) || add_given(out, name, text, why);
        free(text);
        if (!is_valid)
            return false;
    }
    return true;
}

json_t *needs_amount_to_json(int64_t amount) {
    return amount % WHOLE ? json_real((double)amount / (double)WHOLE) : json_integer(amount / WHOLE);
}

json_t *needs_devices_to_json(const need *of) {
    json_t *devices = json_array();
    NEEDS_EACH_DEVICE (device, *of)
        json_array_append_new(devices, json_string(device.name));
    return devices;
}

json_t *needs_to_json(const char *text) {
    json_t *object = json_object();
    NEEDS_EACH (each, text)
        json_object_set_new(object, each.name,
                            each.devices ? needs_devices_to_json(&each) : needs_amount_to_json(each.amount));
    return object;
}
