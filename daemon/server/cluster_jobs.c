#include "daemon/server/cluster_jobs.h"

#include "proto/base/environment.h"
#include "proto/base/members.h"

/* The agent of release 1 sends no clusterJob. */
static bool is_from_older_agent(const job_spec *spec) {
    return spec->key.data && strncmp(spec->key.data, CLUSTER_KEY_PREFIX, strlen(CLUSTER_KEY_PREFIX)) == 0 &&
           environment_get(&spec->env, "JOBD_NODE") && environment_get(&spec->env, "JOBD_JOB_ID");
}

void cluster_jobs_adjust_order(const job_row *job, attempt_order *order) {
    json_t *in_cluster = job_is_notice(job) ? NULL : job_spec_cluster_job(&order->spec);
    order->has_own_identity = in_cluster || is_from_older_agent(&order->spec);
    order->needs_lease = in_cluster != NULL;
    order->cluster_slot = integer_at(in_cluster, "slot");
    json_decref(in_cluster);
}
