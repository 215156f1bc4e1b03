/* Passes a job's end, or its retry, on to the jobs that name it in `after`. With many of them that goes on in later
 * steps; see steps.h. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "daemon/store/edges.h"
#include "daemon/store/intent_rows.h"

/* A parent that is gone is NULL, and counts as failed. */
edge_state dependencies_edge_from(const job_row *parent, unsigned kinds);

job_observer dependencies_observe;
/* Goes on with one that an earlier step has left. */
void dependencies_spread(spread_row spread);

/* Stores one edge, in the state that the parent gives it. */
void dependencies_link(int64_t parent, int64_t child, after_kind kind);
