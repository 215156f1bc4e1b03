/* Changes to sets of jobs. A small one is made at once; a large one is stored as an intent, and goes on in steps. See
 * steps.h for how a request waits for that. Store thread, inside a transaction. Sets are copied. */
#pragma once

#include "proto/base/id_set.h"

#include <jansson.h>

/* Main thread, after store_open: takes on what the last daemon has left. */
void bulk_init(void);

/* Cancels those that are unfinished; none of them starts from now on. `stopped` may be NULL, and gets the jobs whose
 * attempts have to be stopped first. */
void bulk_cancel(const id_set *jobs, id_set *stopped);
/* The same, but a job whose attempt is under way is left alone. */
void bulk_cancel_unstarted(const id_set *jobs);

/* Retries jobs that have ended. Each refusal is appended to the array, with `id` and `error`. */
void bulk_retry(const id_set *jobs, bool is_for_owner, json_t *refusals);

/* For a new job with many parents. It waits for them, and at least until its edges are all stored. */
void bulk_link(int64_t child, const id_set *parents);
