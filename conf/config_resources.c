#include "conf/config_resources.h"

#include "proto/base/memory.h"

#include <ctype.h>

enum { MOST_DEVICES = 256, BUILT_IN_RESOURCES = 3 };

static bool is_device_name(const char *name) {
    size_t length = 0;
    while (isalnum((unsigned char)name[length]) || (name[length] && strchr("-_.:/@+", name[length])))
        length++;
    return length <= LONGEST_DEVICE_NAME && !name[length];
}

static bool add_device(buffer *devices, int64_t *count, const char *name, problem *why) {
    if (!is_device_name(name))
        return FAIL_BAD(why, "\"%.80s\" is no valid name for a device: use up to %d letters, digits and -_.:/@+", name,
                        LONGEST_DEVICE_NAME);
    NEEDS_EACH_DEVICE (each, (need){.devices = devices->data})
        if (strcmp(each.name, name) == 0)
            return FAIL_BAD(why, "device %s is listed twice", name);
    needs_add_device(devices, name);
    return ++*count <= MOST_DEVICES || FAIL_BAD(why, "there may be at most %d devices", MOST_DEVICES);
}

static bool read_list(const char *value, buffer *devices, int64_t *count, problem *why) {
    size_t length = strlen(value);
    if (*value != '[' || value[length - 1] != ']')
        return FAIL_BAD(why, "a list of devices must look like [0, 1, 3], with nothing after it");
    char *list = memory_format("%.*s", (int)length - 2, value + 1);
    bool is_valid = true;
    for (char *rest = list, *name; is_valid && (name = strsep(&rest, ", \t\"'"));)
        is_valid = !*name || add_device(devices, count, name, why);
    free(list);
    return is_valid;
}

static bool number_devices(int64_t amount, buffer *devices, int64_t *count, problem *why) {
    bool is_valid = amount % WHOLE == 0 || FAIL_BAD(why, "must be a whole number, or a list such as [0, 1, 3]");
    while (is_valid && *count < amount / WHOLE)
        is_valid = add_device(devices, count, needs_format_number(*count * WHOLE).text, why);
    return is_valid;
}

static bool read_value(const char *name, const char *value, buffer *out, problem *why) {
    bool is_list = strpbrk(value, "[,") != NULL;
    bool is_cpus = strcmp(name, CPUS) == 0;
    int64_t amount = 0;
    if ((!is_list || is_cpus || strcmp(name, MEMORY) == 0) && !needs_parse_amount(name, value, &amount, why))
        return false;
    if (is_cpus && amount < WHOLE)
        return FAIL_BAD(why, "cpus: must be at least 1");
    if (!is_list && strcmp(name, GPUS) != 0) {
        needs_add(out, name, amount);
        return true;
    }
    buffer devices = {0};
    int64_t count = 0;
    bool is_valid = is_list ? read_list(value, &devices, &count, why) : number_devices(amount, &devices, &count, why);
    needs_add(out, name, count * WHOLE);
    buffer_add_text(out, devices.size ? devices.data : " ");
    buffer_free(&devices);
    return is_valid || FAIL_AT(why, "%s: ", name);
}

/* "-" and "_" are one in a variable's name. */
static bool share_a_variable(const char *one, const char *other) {
    for (; *one && (*one == *other || (*other && strchr("-_", *one) && strchr("-_", *other))); one++)
        other++;
    return !*one && !*other;
}

bool config_resources_check_names(const buffer *resources, const char *needs, problem *why) {
    NEEDS_EACH (each, needs)
        if (!needs_is_built_in(each.name) && needs_amount(resources->data, each.name) == UNSET)
            return FAIL_BAD(why, "needs: there is no resource %s; add it under [resources]", each.name);
    return true;
}

bool config_resources_set(buffer *resources, const char *key, const char *value, problem *why) {
    char name[LONGEST_RESOURCE_NAME + 1];
    if (!needs_parse_name(key, name, why))
        return false;
    NEEDS_EACH (each, resources->data)
        if (strcmp(each.name, name) != 0 && share_a_variable(each.name, name))
            return FAIL_BAD(why, "%s and %s would be told to jobs in one variable; rename one", each.name, name);
    buffer line = {0};
    bool is_valid = read_value(name, value, &line, why);
    needs_lay_over(resources, line.data);
    buffer_free(&line);
    int own = 0;
    NEEDS_EACH (each, resources->data)
        own += !needs_is_built_in(each.name);
    return is_valid && ((own <= MOST_RESOURCES - BUILT_IN_RESOURCES && resources->size <= LARGEST_RESOURCES_TEXT) ||
                        FAIL_BAD(why, "there may be at most %d resources of your own, with 16 KiB of devices' names",
                                 MOST_RESOURCES - BUILT_IN_RESOURCES));
}
