/* queue and resources: who runs, who is next, and with what. */
#include "daemon/jobs/lineup.h"
#include "daemon/jobs/reasons.h"
#include "daemon/jobs/report.h"
#include "daemon/jobs/resource_report.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "daemon/server/handlers.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/needs.h"

enum { MOST_POSITIONS = 200 }; /* in a reply, since each takes a walk through the lanes */

static json_t *report_with_reason(const job_row *job, size_t index) {
    json_t *object = report_job(job, 0);
    json_object_set_new(object, "reason", reasons_describe(job));
    json_object_set_new(object, "position",
                        field_number_to_json(FIELD_INTEGER, index < MOST_POSITIONS ? lineup_position(job) : UNSET));
    const pool *home = pools_find(job->pool);
    if (home && pool_settings_of(home)->needs.size) {
        json_t *needs = needs_to_json(pool_settings_of(home)->needs.data);
        json_object_update(needs, json_object_get(object, "needs"));
        json_object_set_new(object, "needs", needs);
    }
    return object;
}

static size_t find_oldest(job_filter filter, job_state state, int64_t *ids, size_t limit) {
    if (!limit || !job_state_in(state, filter.states))
        return 0;
    filter.states = STATE_BIT(state);
    if (state == JOB_QUEUED)
        return lineup_list(&filter, ids, limit);
    id_set oldest = {0};
    store_jobs_select_oldest(&filter, (int64_t)limit, &oldest);
    size_t found = 0;
    for (int64_t id = 0; found < limit && (id = id_set_after(&oldest, id)) != UNSET;)
        ids[found++] = id;
    id_set_free(&oldest);
    return found;
}

static size_t find_in_start_order(const call *self, const job_filter *filter, int64_t *ids, size_t limit) {
    (void)self;
    size_t found = find_oldest(*filter, JOB_RUNNING, ids, limit);
    found += find_oldest(*filter, JOB_QUEUED, ids + found, limit - found);
    return found + find_oldest(*filter, JOB_WAITING, ids + found, limit - found);
}

static call_status op_queue(call *self) {
    job_filter filter;
    if (!op_read_filter(self, false, INT64_MAX, &filter))
        return op_unfinished(self);
    json_t *users = lineup_describe_users(self->arguments.pool.data, UNSET, self->client->is_owner);
    bool is_shared = json_array_size(users) > (has_text(json_array_get(users, 0), "user", self->client->name) ? 1 : 0);
    json_t *fields = json_pack("{sosb}", "users", users, "isShared", is_shared);
    op_reply_with_jobs(self, &filter, find_in_start_order, report_with_reason, fields);
    json_decref(fields);
    return CALL_REPLIED;
}

void op_await_gpus(call *self) {
    (void)self;
    resources_await_gpus();
}

static bool op_resources_parse(call *self, const json_t *job) {
    (void)job;
    if (self->arguments.wait == false)
        resources_watch_gpus();
    else if (resources_expect(GPUS "=1"))
        call_prepare_in(self, BLOCKING_GPUS, op_await_gpus);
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
