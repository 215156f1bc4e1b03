/* All that sets a job apart from others in its queue, beside its place: its own needs and its locks. It is held as
 * words, the needs first, so that jobs that are alike have equal bytes. It is empty for a job that asks for nothing. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

#define NO_DEMAND (&(const buffer){0})

/* Into an empty buffer. */
void demand_build(buffer *out, int64_t uid, const buffer *needs, const buffer *locks);

/* A text of needs.h. */
static inline const char *demand_needs(const buffer *demand) {
    return demand->size ? demand->data : "";
}

/* A lock's key tells it from another user's lock of the same name. */
#define DEMAND_EACH_LOCK(key, demand)                                                                                  \
    BUFFER_EACH_WORD (key, demand)                                                                                     \
        if ((key) != (demand)->data)

const char *demand_lock_name(const char *key);
