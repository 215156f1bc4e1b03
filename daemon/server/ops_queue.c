/* queue and resources: who runs, who is next, and with what. */
#include "daemon/jobs/reasons.h"
#include "daemon/jobs/report.h"
#include "daemon/jobs/resource_report.h"
#include "daemon/pools/resources.h"
#include "daemon/server/handlers.h"
#include "proto/base/memory.h"
#include "proto/needs.h"

static json_t *report_with_reason(const job_row *job) {
    json_t *object = report_job(job, 0);
    json_object_set_new(object, "reason", reasons_describe(job));
    return object;
}

static size_t find_in_start_order(const call *self, const job_filter *filter, int64_t *ids, size_t limit) {
    static const job_state states[] = {JOB_RUNNING, JOB_QUEUED, JOB_WAITING};
    (void)self;
    size_t found = 0;
    for (size_t i = 0; i < COUNT_OF(states) && found < limit; i++)
        if (job_state_in(states[i], filter->states))
            found += store_jobs_in_start_order(filter, states[i], ids + found, limit - found);
    return found;
}

static call_status op_queue(call *self) {
    return op_reply_with_jobs(self, find_in_start_order, report_with_reason);
}

static void await_gpus(call *self) {
    (void)self;
    resources_await_gpus();
}

static bool op_resources_parse(call *self, const json_t *job) {
    (void)job;
    if (resources_expect(GPUS "=1"))
        call_prepare_in(self, BLOCKING_GPUS, await_gpus);
    return true;
}

static call_status op_resources(call *self) {
    return call_reply(self, resource_report_whole(call_viewer(self)));
}

const op_handler QUEUE_HANDLERS[] = {
    {"queue", op_queue, .goes_alone = true},
    {"resources", op_resources, .parse = op_resources_parse, .goes_alone = true},
    {0},
};
