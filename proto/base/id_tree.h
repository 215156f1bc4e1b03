/* Finds structs by an int64_t that is their first member. NULL is an empty tree. Not locked; the structs are borrowed.
 */
#pragma once

#include "proto/base/memory.h"

#include <search.h>
#include <stdint.h>

static inline int id_tree_compare(const void *left, const void *right) {
    int64_t a = *(const int64_t *)left;
    int64_t b = *(const int64_t *)right;
    return (a > b) - (a < b);
}

static inline void *id_tree_find(void *const *tree, int64_t id) {
    void **found = tfind(&id, tree, id_tree_compare);
    return found ? *found : NULL;
}

static inline void id_tree_add(void **tree, void *item) {
    memory_check(tsearch(item, tree, id_tree_compare));
}

static inline void id_tree_remove(void **tree, int64_t id) {
    tdelete(&id, tree, id_tree_compare);
}
