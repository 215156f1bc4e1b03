/* batch.list and batch.set. */
#include "daemon/jobs/batch_notices.h"
#include "daemon/jobs/steering.h"
#include "daemon/os/accounts.h"
#include "daemon/pools/batches.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/wide_pool.h"
#include "daemon/server/handlers.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/phrases.h"

#include <sys/param.h>

static void add_batch(void *subject, const buffer *name, const int64_t counts[JOB_STATE_COUNT]) {
    const call *self = subject;
    batch_settings settings = store_batch_load((batch_id){name->data, self->client->uid});
    if (!batch_settings_are_set(&settings) && self->client->is_owner)
        settings = store_batch_load((batch_id){name->data, store_batch_any_user(name->data)});
    json_t *batch =
        json_pack("{soso}", "name", text_to_json(name->data, name->size), "counts", job_state_counts_to_json(counts));
    json_object_update_new(batch, fields_to_json(BATCH_FIELDS, &settings));
    batch_notices_report(batch, (batch_id){name->data, self->client->uid});
    json_array_append_new(json_object_get(self->reply, "batches"), batch);
}

static call_status op_batch_list(call *self) {
    call_reply(self, json_pack("{s[]}", "batches"));
    store_batches_each(call_viewer(self), MIN(value_or(self->arguments.limit, USUAL_BATCH_LIMIT), MOST_BATCHES_LISTED),
                       add_batch, self);
    return CALL_REPLIED;
}

/* Also those that did not succeed, since they may be retried. */
static job_filter jobs_to_run_in(const char *pool, batch_id batch) {
    return (job_filter){ALL_STATES & ~STATE_BIT(JOB_SUCCEEDED), batch.uid, pool, .batch = batch.name};
}

static bool has_jobs_in(const char *pool, batch_id batch) {
    job_filter filter = jobs_to_run_in(pool, batch);
    return pools_find(pool) && store_jobs_find(&filter, INT64_MAX, &(int64_t){0}, 1);
}

/* Those that run stay, and count against the batch's limit from there. */
static void move_to_wide_pool(const call *self, batch_id batch) {
    wide_pool_open();
    job_filter filter = jobs_to_run_in(DEFAULT_POOL, batch);
    id_set jobs = {0};
    store_jobs_select(&filter, &jobs);
    json_t *set = json_pack("{ss}", "pool", WIDE_POOL);
    json_t *details = steering_describe(INTENT_UPDATE, self->client->uid, set);
    bulk_change(&jobs, INTENT_UPDATE, details, NULL);
    json_decref(details);
    json_decref(set);
    id_set_free(&jobs);
}

static bool parse_limits(call *self, batch_settings *settings) {
    json_t *limits = json_copy(self->arguments.settings);
    for (const field *each = NOTIFY_FIELDS; each->name; each++)
        json_object_del(limits, each->name);
    bool is_valid = fields_parse(BATCH_FIELDS, settings, limits, "setting", &self->why);
    json_decref(limits);
    return is_valid;
}

static call_status op_batch_set(call *self) {
    job_filter filter;
    if (!op_read_filter(self, true, 1, &filter))
        return op_unfinished(self);
    job_row newest;
    if (!store_jobs_find(&filter, INT64_MAX, &newest.id, 1) || !store_job_load(newest.id, &newest))
        return CALL_FAIL(self, PROBLEM_NOT_FOUND, PHRASE_NO_SUCH_BATCH, filter.batch,
                         self->arguments.user.data ? self->arguments.user.data : "yours");
    batch_id batch = {filter.batch, newest.uid};
    batch_settings settings = store_batch_load(batch);
    if (!parse_limits(self, &settings))
        return call_fail(self);
    bool names_limit = json_object_get(self->arguments.settings, "maxRunning") != NULL;
    if (names_limit && settings.max_running == UNSET && has_jobs_in(WIDE_POOL, batch))
        return CALL_FAIL(self, PROBLEM_CONFLICT,
                         "the batch runs in pool " WIDE_POOL ", where all its jobs would start at once; give a number");
    if (!batch_notices_set(batch, self->arguments.settings, self->arguments.more == true, self->client->is_owner,
                           &self->why))
        return call_fail(self);
    batches_configure(batch, settings);
    const pool *home = pools_find(newest.pool);
    buffer warning = {0};
    if (names_limit && account_is_owner(batch.uid) && wide_pool_is_for(settings.max_running) &&
        has_jobs_in(DEFAULT_POOL, batch)) {
        move_to_wide_pool(self, batch);
        buffer_add_text(&warning, "pool " DEFAULT_POOL
                                  " is too small for that, so the jobs that do not run yet move to " WIDE_POOL);
    } else if (names_limit && home && !job_state_has_ended(newest.state)) {
        batches_warn_of_fewer(&warning, home, batch.uid, settings.max_running);
    }
    op_audit_jobs(self, self->op->name, &(id_set){&(id_range){newest.id, newest.id}, 1});
    settings = store_batch_load(batch);
    call_reply(self, json_pack("{ss*}", "warning", warning.data));
    json_object_update_new(self->reply, fields_to_json(BATCH_FIELDS, &settings));
    batch_notices_report(self->reply, batch);
    buffer_free(&warning);
    return CALL_REPLIED;
}

const op_handler BATCH_HANDLERS[] = {
    {"batch.list", op_batch_list, .goes_alone = true},
    {"batch.set", op_batch_set, .goes_alone = true},
    {0},
};
