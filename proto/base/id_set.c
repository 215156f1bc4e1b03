#include "proto/base/id_set.h"

#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <string.h>
#include <sys/param.h>

/* The index of the first range that ends at or after `id`. */
static size_t find(const id_set *self, int64_t id) {
    size_t low = 0;
    size_t high = self->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (self->ranges[middle].last < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void id_set_add_range(id_set *self, int64_t first, int64_t last) {
    size_t start = find(self, first - 1);
    size_t end = start;
    for (; end < self->count && self->ranges[end].first <= last + 1; end++) {
        first = MIN(first, self->ranges[end].first);
        last = MAX(last, self->ranges[end].last);
    }
    if (end == start)
        self->ranges = memory_grow(self->ranges, self->count, sizeof *self->ranges);
    memmove(self->ranges + start + 1, self->ranges + end, (self->count - end) * sizeof *self->ranges);
    self->ranges[start] = (id_range){first, last};
    self->count = self->count + 1 - (end - start);
}

void id_set_add(id_set *self, int64_t id) {
    id_set_add_range(self, id, id);
}

bool id_set_contains(const id_set *self, int64_t id) {
    size_t index = find(self, id);
    return index < self->count && self->ranges[index].first <= id;
}

int64_t id_set_size(const id_set *self) {
    int64_t size = 0;
    for (size_t i = 0; i < self->count; i++)
        size += self->ranges[i].last - self->ranges[i].first + 1;
    return size;
}

void id_set_free(id_set *self) {
    free(self->ranges);
    *self = (id_set){0};
}

static int compare_ranges(const void *left, const void *right) {
    int64_t a = ((const id_range *)left)->first;
    int64_t b = ((const id_range *)right)->first;
    return (a > b) - (a < b);
}

void id_set_add_unsorted(id_set *self, id_range *ranges, size_t count) {
    if (count)
        qsort(ranges, count, sizeof *ranges, compare_ranges);
    for (size_t i = 0; i < count; i++)
        id_set_add_range(self, ranges[i].first, ranges[i].last);
}

json_t *id_set_to_json(const id_set *self) {
    json_t *array = json_array();
    for (size_t i = 0; i < self->count; i++) {
        json_int_t first = self->ranges[i].first;
        json_int_t last = self->ranges[i].last;
        json_array_append_new(array, first == last ? json_integer(first) : json_pack("[II]", first, last));
    }
    return array;
}

bool id_set_from_json(id_set *self, const json_t *array) {
    size_t count = json_array_size(array);
    id_range *ranges = memory_resize(NULL, count, sizeof *ranges);
    bool valid = json_is_array(array);
    for (size_t i = 0; valid && i < count; i++) {
        const json_t *item = json_array_get(array, i);
        bool pair = json_array_size(item) == 2;
        ranges[i].first = json_integer_value(pair ? json_array_get(item, 0) : item);
        ranges[i].last = json_integer_value(pair ? json_array_get(item, 1) : item);
        valid = ranges[i].first > 0 && ranges[i].first <= ranges[i].last && ranges[i].last <= LARGEST_ID;
    }
    if (valid)
        id_set_add_unsorted(self, ranges, count);
    free(ranges);
    return valid;
}

void id_set_add_all(id_set *self, const id_set *more) {
    for (size_t i = 0; i < more->count; i++)
        id_set_add_range(self, more->ranges[i].first, more->ranges[i].last);
}

int64_t id_set_after(const id_set *self, int64_t id) {
    size_t index = find(self, id + 1);
    return index < self->count ? MAX(self->ranges[index].first, id + 1) : UNSET;
}

int64_t id_set_before(const id_set *self, int64_t id) {
    size_t index = find(self, id - 1);
    return index < self->count && self->ranges[index].first < id ? id - 1
           : index                                               ? self->ranges[index - 1].last
                                                                 : UNSET;
}

void id_set_add_others(id_set *self, const id_set *more, const id_set *but) {
    size_t next = 0;
    for (size_t i = 0; i < more->count; i++) {
        id_range rest = more->ranges[i];
        while (rest.first <= rest.last) {
            while (next < but->count && but->ranges[next].last < rest.first)
                next++;
            id_range gap = next < but->count ? but->ranges[next] : (id_range){rest.last + 1, rest.last + 1};
            if (gap.first > rest.first)
                id_set_add_range(self, rest.first, MIN(rest.last, gap.first - 1));
            rest.first = gap.last + 1;
        }
    }
}

id_range id_set_range_before(const id_set *self, int64_t id) {
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (self->ranges[middle].first < id)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? (id_range){self->ranges[low - 1].first, MIN(self->ranges[low - 1].last, id - 1)} : (id_range){0};
}
