/* The ops that look at jobs. */
#include "daemon/attempts/attempt.h"
#include "daemon/attempts/live_usage.h"
#include "daemon/jobs/lineup.h"
#include "daemon/jobs/notices.h"
#include "daemon/jobs/reasons.h"
#include "daemon/jobs/report.h"
#include "daemon/jobs/visibility.h"
#include "daemon/pools/pools.h"
#include "daemon/server/handlers.h"
#include "daemon/server/selection.h"
#include "daemon/store/edges.h"
#include "daemon/store/schedule_rows.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MOST_DEPENDANTS = 20 };

static bool load_named_job(call *self, job_row *job) {
    return visibility_load_job(self->arguments.id, call_viewer(self), job, &self->why);
}

static call_status reply_with_job(call *self, const job_row *job, unsigned details) {
    return call_reply(self, json_pack("{so}", "job", report_job(job, details)));
}

call_status op_reply_with_job(call *self) {
    job_row job;
    return load_named_job(self, &job) ? reply_with_job(self, &job, 0) : call_fail(self);
}

static void hold_ids(const call *self, const id_set *ids) {
    for (size_t i = 0; i < ids->count; i++)
        call_hold(self, ids->ranges[i].first, ids->ranges[i].last);
}

static size_t size_of_bytes(const json_t *value) {
    return json_string_length(json_is_object(value) ? json_object_get(value, "base64") : value);
}

static size_t size_of_env_and_input(const json_t *job) {
    size_t size = size_of_bytes(json_object_get(job, "stdin"));
    const char *name;
    const json_t *value;
    json_object_foreach (json_object_get(job, "env"), name, value)
        size += strlen(name) + size_of_bytes(value);
    return size;
}

static void add_usage(call *self) {
    json_t *job = json_object_get(self->reply, "job");
    int64_t runner = attempts_runner_of(self->arguments.id);
    if (runner)
        json_object_update_new(job, live_usage_describe(runner, self->arguments.id, integer_at(job, "attempt")));
}

static void add_dependants(const call *self, json_t *job) {
    json_t *ids = json_array();
    edge at = {.parent = self->arguments.id};
    job_row child;
    problem unseen;
    for (int count = 0; count < MOST_DEPENDANTS && store_edge_next_child(&at); count++)
        if (visibility_load_job(at.child, call_viewer(self), &child, &unseen))
            json_array_append_new(ids, json_integer(child.id));
    if (json_array_size(ids))
        json_object_set(job, "dependants", ids);
    json_decref(ids);
}

static call_status op_get(call *self) {
    job_row job;
    if (!load_named_job(self, &job))
        return call_fail(self);
    hold_ids(self, &self->ids);
    bool wants_env = self->arguments.env == true;
    bool wants_input = self->arguments.input == true;
    reply_with_job(self, &job, REPORT_ATTEMPTS | (wants_env || wants_input ? REPORT_ENV_AND_INPUT : 0));
    json_object_update_new(json_object_get(self->reply, "job"),
                           json_pack("{soso}", "reason", reasons_describe(&job), "position",
                                     field_number_to_json(FIELD_INTEGER, lineup_position(&job))));
    notices_report(json_object_get(self->reply, "job"), (notice_topic){.job = job.id});
    add_dependants(self, json_object_get(self->reply, "job"));
    if (!wants_env)
        json_object_del(json_object_get(self->reply, "job"), "env");
    if (!wants_input)
        json_object_del(json_object_get(self->reply, "job"), "stdin");
    size_t size = size_of_env_and_input(json_object_get(self->reply, "job"));
    if (size > SMALL_MESSAGE) {
        call_charge(self, size);
        call_conclude_in(self, BLOCKING_JSON, NULL);
    }
    if (self->arguments.usage == true && job.state == JOB_RUNNING)
        call_conclude_in(self, BLOCKING_FILES, add_usage);
    return CALL_REPLIED;
}

static bool search(call *self, const job_filter *filter, int64_t enough) {
    self->has_searched =
        self->has_searched || selection_step(&self->search, &self->arguments, filter, enough, &self->ids);
    if (!self->has_searched)
        store_wake(&self->store_op);
    return self->has_searched;
}

bool op_read_filter(call *self, bool for_own, int64_t enough, job_filter *filter) {
    selection_scope scope = {self->client->is_owner, self->client->uid, for_own, self->form->usual_states};
    self->has_failed = !selection_read_filter(&self->arguments, scope, filter, &self->why);
    if (self->has_failed || (!self->arguments.ids && !request_has_filter(&self->arguments, true)))
        return !self->has_failed;
    if (!search(self, filter, enough))
        return false;
    filter->found = &self->ids;
    return true;
}

bool op_find_named_jobs(call *self) {
    job_filter filter;
    return !request_has_filter(&self->arguments, false) || self->has_searched ||
           (op_read_filter(self, true, INT64_MAX, &filter) && search(self, &filter, INT64_MAX));
}

call_status op_unfinished(const call *self) {
    return self->has_failed ? CALL_REPLIED : CALL_PARKED;
}

static size_t limit_of(const call *self) {
    return (size_t)MIN(value_or(self->arguments.limit, USUAL_LIST_LIMIT), MOST_JOBS_IN_A_REQUEST);
}

call_status op_reply_with_jobs(call *self, const job_filter *filter, job_finder *find, job_reporter *report,
                               json_t *more_fields) {
    size_t limit = limit_of(self);
    int64_t *ids = memory_resize(NULL, limit + 1, sizeof *ids);
    size_t found = find(self, filter, ids, limit + 1);
    /* As text, job by job: a tree of them all would take several times the memory. */
    buffer_add_text(&self->line, "{\"ok\":true,\"jobs\":[");
    size_t count = 0;
    for (job_row job; count < MIN(found, limit) && self->line.size < LARGEST_LIST_REPLY; count++) {
        json_t *object = store_job_load(ids[count], &job) ? report(&job, count) : json_null();
        buffer_add_text(&self->line, count ? "," : "");
        text_add_json(&self->line, object);
        json_decref(object);
    }
    json_t *rest = json_pack("{sb}", "more", count < found);
    json_object_update(rest, more_fields);
    buffer_add_text(&self->line, "]");
    call_end_line(self, rest);
    free(ids);
    return CALL_REPLIED;
}

static size_t find_newest(const call *self, const job_filter *filter, int64_t *ids, size_t limit) {
    return store_jobs_find(filter, value_or(self->arguments.before, INT64_MAX), ids, limit);
}

static json_t *report_briefly(const job_row *job, size_t index) {
    (void)index;
    return report_job(job, 0);
}

static call_status op_list(call *self) {
    job_filter filter;
    if (!op_read_filter(self, false, (int64_t)limit_of(self) + 1, &filter))
        return op_unfinished(self);
    return op_reply_with_jobs(self, &filter, find_newest, report_briefly, NULL);
}

static size_t find_failures(const call *self, const job_filter *filter, int64_t *ids, size_t limit) {
    (void)filter;
    return store_jobs_latest_failures(call_viewer(self), ids, limit);
}

static call_status op_failures(call *self) {
    return op_reply_with_jobs(self, NULL, find_failures, report_briefly, NULL);
}

static void leave_out_firings(id_set *ids) {
    id_set firings = {0};
    id_set others = {0};
    store_firings_unfinished(UNSET, &firings);
    id_set_add_others(&others, ids, &firings);
    id_set_free(&firings);
    id_set_free(ids);
    *ids = others;
}

static call_status op_select(call *self) {
    job_filter filter;
    bool for_own = !self->arguments.ids || request_has_filter(&self->arguments, false);
    if (!op_read_filter(self, for_own, INT64_MAX, &filter) || !search(self, &filter, INT64_MAX))
        return op_unfinished(self);
    if (self->arguments.scheduled == false)
        leave_out_firings(&self->ids);
    hold_ids(self, &self->ids);
    return call_reply(self, json_pack("{so}", "ids", id_set_to_json(&self->ids)));
}

static call_status reply_with_tally(call *self, job_tally *tally) {
    call_reply(self, json_pack("{sososo}", "counts", job_state_counts_to_json(tally->counts), "failed",
                               id_set_to_json(&tally->failed), "withLeftoversKilled",
                               id_set_to_json(&tally->with_leftovers_killed)));
    if (tally->unneeded.count)
        json_object_set_new(self->reply, "unneeded", id_set_to_json(&tally->unneeded));
    job_tally_free(tally);
    return CALL_REPLIED;
}

bool op_tally_named_jobs(call *self, job_tally *tally) {
    *tally = store_jobs_tally(&self->ids, call_viewer(self));
    if (tally->first_missing == UNSET)
        return true;
    job_tally_free(tally);
    visibility_report_missing(tally->first_missing, &self->why);
    return false;
}

call_status op_tally(call *self) {
    job_tally tally;
    return op_tally_named_jobs(self, &tally) ? reply_with_tally(self, &tally) : call_fail(self);
}

static call_status op_wait(call *self) {
    if (!op_find_named_jobs(self))
        return op_unfinished(self);
    if (!self->state) {
        self->state = memory_zeroed(sizeof(job_wait));
        *(job_wait *)self->state = (job_wait){.ids = &self->ids,
                                              .uid = call_viewer(self),
                                              .caller = self->arguments.caller,
                                              .cancels_on_failure = self->arguments.cancel_on_failure == true};
    }
    job_tally tally;
    wait_status status =
        waits_step(self->state, &self->store_op, self->has_timed_out || self->is_abandoned, &tally, &self->why);
    if (status != WAIT_PENDING && ((job_wait *)self->state)->has_cancelled)
        op_audit_jobs(self, "cancelOnFailure", &self->ids);
    if (status == WAIT_FAILED)
        return call_fail(self);
    hold_ids(self, &self->ids);
    if (status == WAIT_PENDING)
        return CALL_PARKED;
    if (tally.last_unfinished == UNSET && self->arguments.id == UNSET)
        return reply_with_tally(self, &tally);
    job_tally_free(&tally);
    if (tally.last_unfinished != UNSET)
        return CALL_FAIL(self, PROBLEM_TIMEOUT, "job %" PRId64 " has not ended yet", tally.last_unfinished);
    return op_reply_with_job(self);
}

static void op_wait_leave(call *self) {
    waits_end(self->state);
}

const op_handler JOB_HANDLERS[] = {
    {"get", op_get, .reply_size = JOB_REPLY_SIZE},
    {"show", op_get, .reply_size = JOB_REPLY_SIZE},
    {"list", op_list, .goes_alone = true},
    {"failures", op_failures, .goes_alone = true},
    {"select", op_select, .goes_alone = true},
    {"tally", op_tally, .goes_alone = true},
    {"wait", op_wait, .goes_alone = true, .leave = op_wait_leave, .release = call_free_state},
    {0},
};
