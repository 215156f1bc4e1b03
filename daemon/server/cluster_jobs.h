/* Knows the jobs that a cluster's agent has handed to this daemon. Each is told its id and socket in the cluster, and
 * has the daemon's own under JOBD_LOCAL_ names. It starts only while the node's lease holds. */
#pragma once

#include "daemon/jobs/attempt_records.h"

order_adjuster cluster_jobs_adjust_order;
