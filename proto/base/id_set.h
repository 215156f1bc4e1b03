/* A set of job ids as sorted ranges, so that a batch of a million is one entry. All zero is the empty set.
 * One thread at a time; the holder calls id_set_free. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#define LARGEST_ID ((INT64_C(1) << 53) - 1)

typedef struct {
    int64_t first;
    int64_t last;
} id_range;

typedef struct {
    id_range *ranges;
    size_t count;
} id_set;

/* Walks the ids in rising order. `break` leaves only the current range. */
#define ID_SET_EACH(id, set)                                                                                           \
    for (size_t range_index = 0; range_index < (set)->count; range_index++)                                            \
        for (int64_t id = (set)->ranges[range_index].first; (id) <= (set)->ranges[range_index].last; (id)++)

/* Quick when ids come in rising order. */
void id_set_add_range(id_set *self, int64_t first, int64_t last);
void id_set_add(id_set *self, int64_t id);
void id_set_add_all(id_set *self, const id_set *more);
/* Adds those of `more` that are not in `but`. */
void id_set_add_others(id_set *self, const id_set *more, const id_set *but);
/* The nearest member, or UNSET. */
int64_t id_set_after(const id_set *self, int64_t id);
int64_t id_set_before(const id_set *self, int64_t id);
/* The members below `id` of the nearest range that has any; {0, 0} if there is none. */
id_range id_set_range_before(const id_set *self, int64_t id);
bool id_set_contains(const id_set *self, int64_t id);
int64_t id_set_size(const id_set *self);
void id_set_free(id_set *self);

/* Adds ids that come in any order. Sorts the array. */
void id_set_add_unsorted(id_set *self, id_range *ranges, size_t count);

/* In JSON, an array of ids and of [first, last] pairs. */
json_t *id_set_to_json(const id_set *self);
bool id_set_from_json(id_set *self, const json_t *array);
