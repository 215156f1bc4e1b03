/* Checks and stores the jobs that a spec names in after, afterAny and afterFailure. Store thread, inside a transaction.
 *
 * `edges_before` is how many the same request has brought so far. A job with many, or late in a request with many, gets
 * its edges in later steps, and waits until then. */
#pragma once

#include "daemon/model/job_life.h"
#include "proto/base/id_set.h"

/* Whether they exist, and are the viewer's. So many ids after the last stored one are those of the same request. */
bool parents_check(const job_spec *spec, int64_t last_id, int64_t to_come, int64_t viewer, problem *why);

/* For a job that is not stored yet. It fails if one of them was not stored after all. */
bool parents_sum_up(const job_spec *spec, size_t edges_before, parents_state *sum, problem *why);
void parents_link(const job_spec *spec, after_kind kind, int64_t child, size_t edges_before);

/* Adds those of one kind, up to the highest id. */
void parents_select(const job_spec *spec, after_kind kind, int64_t highest, id_set *out);

/* For job_row's after_kinds. */
static inline int64_t parents_kinds(const job_spec *spec) {
    return (spec->after_any.size ? AFTER_ANY : 0) | (spec->after_failure.size ? AFTER_FAILURE : 0);
}
