/* Keeps the scheduler's limits on batches in line with their stored settings, and ends the rests between their starts.
 * Store thread, unless said otherwise. A change is undone with its transaction. */
#pragma once

#include "daemon/pools/pool.h"
#include "daemon/store/batch_rows.h"

/* Main thread, before any job is queued. */
void batches_load(void);

void batches_configure(batch_id batch, batch_settings settings);
/* Drops the settings under this name, unless it still has jobs. */
void batches_forget_if_empty(const char *name);

/* Appends a sentence if the pool will not run so many of that user's jobs at once. */
void batches_warn_of_fewer(buffer *out, const pool *home, int64_t uid, int64_t max_running);

/* Any thread, when a batch has begun to rest. */
void batches_watch_rests(void);
