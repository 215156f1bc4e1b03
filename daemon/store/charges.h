/* Writes the counts that users.h reads. The daemon's owner has none, and so costs no write. Store thread only. */
#pragma once

#include <stdint.h>

typedef struct {
    int64_t jobs;
    int64_t bytes;
} history_size;

void store_user_set_name(int64_t id, const char *name);
/* Adds to their counts. */
void store_user_charge(int64_t id, history_size history, int64_t other_bytes);
