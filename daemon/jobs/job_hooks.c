#include "daemon/jobs/job_hooks.h"

#include "daemon/jobs/report.h"
#include "daemon/os/site.h"
#include "proto/base/members.h"

#include <inttypes.h>

static json_t *load_cluster_job(const job_row *job) {
    job_spec spec;
    store_job_load_spec(job, false, &spec, NULL);
    json_t *in_cluster = job_spec_cluster_job(&spec);
    fields_free(JOB_FIELDS, &spec);
    return in_cluster;
}

static void copy_number(hook *call, const char *name, const json_t *report, const char *key) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, integer_at(report, key));
    hook_add_variable(call, name, digits);
}

/* The socket goes with the id, or `jobctl logs $JOBD_JOB_ID` would find another job. It is not taken from the job's
 * environment, since the job's user may change that, and the hook runs as the owner. */
static void name_cluster_job(hook *call, const json_t *report, const char *socket) {
    copy_number(call, "JOBD_JOB_ID", report, "id");
    copy_number(call, "JOBD_ATTEMPT", report, "attempt");
    copy_number(call, "JOBD_LOCAL_JOB_ID", report, "localId");
    hook_add_variable(call, "JOBD_NODE", text_at(report, "node"));
    hook_add_variable(call, "JOBD_LOCAL_SOCKET", site.socket_path);
    if (*socket)
        hook_add_variable(call, "JOBD_SOCKET", socket);
}

hook *job_hooks_create(const char *name, const buffer *command, const job_row *job) {
    if (!command->size)
        return NULL;
    json_t *report = report_job(job, 0);
    json_t *in_cluster = load_cluster_job(job);
    if (in_cluster) {
        json_object_update(report, in_cluster);
        json_object_del(report, "slot");
        json_object_del(report, "socket");
        json_object_set_new(report, "localId", json_integer(job->id));
    }
    hook *call = hook_create(name, command, job->pool, json_incref(report));
    hook_describe_job(call, job);
    if (in_cluster)
        name_cluster_job(call, report, text_at(in_cluster, "socket"));
    json_decref(in_cluster);
    json_decref(report);
    return call;
}
