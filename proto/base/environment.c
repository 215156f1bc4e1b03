#include "proto/base/environment.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <stdio.h>

static int compare_names(const char *left, const char *right) {
    for (;; left++, right++) {
        int a = *left == '=' ? 0 : (unsigned char)*left;
        int b = *right == '=' ? 0 : (unsigned char)*right;
        if (a != b || !a)
            return a - b;
    }
}

static int compare_name_pointers(const void *left, const void *right) {
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static bool add_from_json(buffer *out, const char *name, const json_t *value, problem *why) {
    size_t start = out->size;
    if (!*name || strchr(name, '='))
        return FAIL_BAD(why, "a variable's name must not be empty or hold \"=\": \"%.80s\"", name);
    buffer_add_text(out, name);
    buffer_add_text(out, "=");
    if (!text_from_json(value, out))
        return FAIL_BAD(why, "the value of %.80s must be a string", name);
    if (memchr(out->data + start, 0, out->size - start))
        return FAIL_BAD(why, "the value of %.80s holds a NUL", name);
    if (out->size - start > LONGEST_ARGUMENT)
        return FAIL(why, PROBLEM_TOO_LARGE, "%.80s is longer than the 128 KiB that Linux allows", name);
    buffer_add_word(out, "");
    return true;
}

bool environment_from_json(const json_t *object, buffer *out, problem *why) {
    if (!json_is_object(object))
        return FAIL_BAD(why, "must be an object of names and values");
    const char **names = memory_resize(NULL, json_object_size(object), sizeof *names);
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value)
        names[count++] = name;
    qsort(names, count, sizeof *names, compare_name_pointers);
    bool valid = true;
    for (size_t i = 0; valid && i < count; i++)
        valid = add_from_json(out, names[i], json_object_get(object, names[i]), why);
    free(names);
    return valid;
}

json_t *environment_to_json(const buffer *environment) {
    json_t *object = json_object();
    BUFFER_EACH_WORD (variable, environment) {
        const char *value = strchr(variable, '=') + 1;
        char *name = memory_format("%.*s", (int)(value - 1 - variable), variable);
        json_object_set_new(object, name, text_to_json(value, strlen(value)));
        free(name);
    }
    return object;
}

void environment_merge(buffer *out, const buffer *under, const buffer *over) {
    buffer_reserve(out, under->size + over->size);
    size_t low = 0;
    size_t high = 0;
    while (low < under->size && high < over->size) {
        int order = compare_names(under->data + low, over->data + high);
        buffer_add_word(out, order < 0 ? under->data + low : over->data + high);
        if (order <= 0)
            low += strlen(under->data + low) + 1;
        if (order >= 0)
            high += strlen(over->data + high) + 1;
    }
    if (low < under->size)
        buffer_add(out, under->data + low, under->size - low);
    if (high < over->size)
        buffer_add(out, over->data + high, over->size - high);
}

void environment_add(buffer *out, const char *name, const char *value) {
    buffer_add_text(out, name);
    buffer_add_text(out, "=");
    buffer_add_word(out, value);
}

void environment_add_number(buffer *out, const char *name, long long value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%lld", value);
    environment_add(out, name, digits);
}

void environment_set(buffer *environment, const char *assignment) {
    buffer merged = {0};
    environment_merge(&merged, environment, &(buffer){(char *)assignment, strlen(assignment) + 1, 0});
    buffer_free(environment);
    *environment = merged;
}

void environment_set_value(buffer *environment, const char *name, const char *value) {
    if (!value)
        return;
    char *assignment = memory_format("%s=%s", name, value);
    environment_set(environment, assignment);
    free(assignment);
}

const char *environment_get(const buffer *environment, const char *name) {
    BUFFER_EACH_WORD (variable, environment)
        if (compare_names(variable, name) == 0)
            return variable + strlen(name) + 1;
    return NULL;
}

void environment_add_defaults(buffer *out, const char *user, const char *home, const char *shell) {
    environment_add(out, "HOME", home);
    environment_add(out, "LOGNAME", user);
    environment_add(out, "PATH", "/usr/local/bin:/usr/bin:/bin");
    environment_add(out, "SHELL", shell);
    environment_add(out, "USER", user);
}
