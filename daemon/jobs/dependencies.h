/* Passes a job's end, or its retry, on to the jobs that name it in `after`. With many of them that goes on in later
 * steps; see steps.h. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "daemon/store/edges.h"
#include "daemon/store/intent_rows.h"

/* What an edge from this job says. */
edge_state dependencies_edge_from(const job_row *parent);

job_observer dependencies_observe;
/* Goes on with one that an earlier step has left. */
void dependencies_spread(spread_row spread);
