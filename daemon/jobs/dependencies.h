/* Passes a job's end, or its retry, on to the jobs that name it in `after`. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "daemon/store/edges.h"

/* What an edge from this job says. */
edge_state dependencies_edge_from(const job_row *parent);

job_observer dependencies_observe;
