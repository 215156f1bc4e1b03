/* All that sets a job apart from others in its queue, beside its place: its own needs, its user, its locks and its
 * batch. It is held as words in that order, so that jobs that are alike have equal bytes. It is empty for a job of the
 * daemon's owner that has none of these. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

#define NO_DEMAND (&(const buffer){0})
/* Stands for the daemon's owner. */
#define DEMAND_OWNER INT64_C(-1)

/* Into an empty buffer. */
void demand_build(buffer *out, int64_t user, const buffer *needs, const buffer *locks, const buffer *batch);

/* A text of needs.h. */
static inline const char *demand_needs(const buffer *demand) {
    return demand->size ? demand->data : "";
}

int64_t demand_user(const buffer *demand);
/* Whether it has neither needs nor locks. */
bool demand_is_plain(const buffer *demand);

/* A lock's key tells it from another user's lock of the same name. A batch counts as a lock that many may hold. */
#define DEMAND_EACH_LOCK(key, demand)                                                                                  \
    BUFFER_EACH_WORD (key, demand)                                                                                     \
        if (strchr(key, ' '))
const char *demand_lock_name(const char *key);

void demand_add_batch_key(buffer *out, int64_t user, const char *batch);
bool demand_is_batch_key(const char *key);
/* NULL if the job is in no batch. */
const char *demand_batch_key(const buffer *demand);
