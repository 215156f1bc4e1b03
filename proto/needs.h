/* Amounts of resources as one text, for what a job needs, what it is granted, and what a machine has:
 *
 *     cpus=4,gpus=2 0 3,memory=1073741824
 *
 * Names are sorted, so equal needs have equal bytes. Devices follow their amount, each after a space; a lone space
 * stands for none. The text is stored. Pure functions; NULL is an empty text, and results are appended. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"
#include "proto/base/units.h"

#define CPUS "cpus"
#define GPUS "gpus"
#define MEMORY "memory"

/* In memory, amounts count hundredths. */
#define WHOLE INT64_C(100)
#define LARGEST_AMOUNT (WHOLE << 50)

enum { MOST_RESOURCES = 32, LONGEST_RESOURCE_NAME = 40, LONGEST_DEVICE_NAME = 80 };

typedef struct {
    char name[LONGEST_RESOURCE_NAME + 1];
    int64_t amount;
    const char *devices; /* NULL for a plain amount */
    const char *rest;
} need;

#define NEEDS_EACH(each, text) for (need each = {.rest = (text)}; needs_next(&(each));)
bool needs_next(need *self);

typedef struct {
    char name[LONGEST_DEVICE_NAME + 1];
    const char *rest;
} need_device;

#define NEEDS_EACH_DEVICE(each, of) for (need_device each = {.rest = (of).devices}; needs_next_device(&(each));)
bool needs_next_device(need_device *self);

/* Whether every machine has a resource of this name. */
bool needs_is_built_in(const char *name);
/* UNSET if the text does not name it. */
int64_t needs_amount(const char *text, const char *name);

/* The caller keeps the order of names. Devices belong to the last name; "" says that it has none. */
void needs_add(buffer *out, const char *name, int64_t amount);
void needs_add_device(buffer *out, const char *device);

/* Into an empty buffer: `under`, with the resources of `over` in place of its own. */
void needs_merge(buffer *out, const char *under, const char *over);

/* Appends all but one resource; nothing if there is no other. */
void needs_add_without(buffer *out, const char *text, const char *name);
/* Replaces the resources in `self` that `over` names. */
void needs_lay_over(buffer *self, const char *over);

/* What a user wrote. The name comes out in lower case. */
bool needs_parse_name(const char *text, char name[LONGEST_RESOURCE_NAME + 1], problem *why);
bool needs_parse_amount(const char *name, const char *text, int64_t *amount, problem *why);

/* From an object, or a string such as "cpus=1, memory=1G". */
bool needs_from_json(const json_t *value, buffer *out, problem *why);

/* New references. Devices become an array, in place of their amount. */
json_t *needs_to_json(const char *text);
json_t *needs_amount_to_json(int64_t amount);
json_t *needs_devices_to_json(const need *of);

/* The first is exact; the second is for people, with memory as a rounded size. */
units_text needs_format_number(int64_t amount);
units_text needs_format_amount(const char *name, int64_t amount);
/* What follows an amount in a sentence: "gpu" after 1, and "of memory". It may return `name`. */
const char *needs_noun(const char *name, int64_t amount);
