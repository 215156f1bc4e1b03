#include "daemon/server/cluster_jobs.h"

#include "proto/base/environment.h"

void cluster_jobs_adjust_order(const job_row *job, attempt_order *order) {
    (void)job;
    const job_spec *spec = &order->spec;
    order->has_own_identity = spec->key.data &&
                              strncmp(spec->key.data, CLUSTER_KEY_PREFIX, strlen(CLUSTER_KEY_PREFIX)) == 0 &&
                              environment_get(&spec->env, "JOBD_NODE") && environment_get(&spec->env, "JOBD_JOB_ID");
}
