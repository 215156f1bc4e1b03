#include "daemon/jobs/report.h"

#include "daemon/attempts/short_output.h"
#include "daemon/os/site.h"
#include "daemon/store/edges.h"
#include "daemon/store/grants.h"
#include "daemon/store/job_changes.h"
#include "daemon/store/schedule_rows.h"
#include "proto/base/text.h"
#include "proto/needs.h"

#include <sys/param.h>

enum { MOST_ATTEMPTS_REPORTED = 100 };

static void put(json_t *object, const char *name, json_t *value) {
    json_object_set_new_nocheck(object, name, value);
}

static void put_number(json_t *object, const char *name, field_kind kind, int64_t value) {
    put(object, name, field_number_to_json(kind, value));
}

static bool is_truncated(const job_row *job, int64_t attempt, const attempt_result *result, unsigned details) {
    if (result->output_lost || MAX(result->length[0], result->length[1]) > store_attempt_output_limit(job, attempt))
        return true;
    /* Output is not synced, so a power cut may have taken some of an earlier daemon's. A report on one job
     * can afford to look in any case. */
    return (result->finished_at < site.started_at_ms || (details & REPORT_ATTEMPTS)) &&
           short_output_or_file_is_missing(job->id, attempt, result->length);
}

static void put_result(json_t *object, const job_row *job, int64_t attempt, const attempt_result *result,
                       unsigned details) {
    put_number(object, "attempt", FIELD_INTEGER, attempt);
    put_number(object, "exitCode", FIELD_INTEGER, result->exit_code);
    put_number(object, "signal", FIELD_INTEGER, result->signal);
    put_number(object, "startedAt", FIELD_TIME, result->started_at);
    put_number(object, "finishedAt", FIELD_TIME, result->finished_at);
    put(object, "cpuSeconds", result->cpu_us == UNSET ? json_null() : json_real((double)result->cpu_us / 1e6));
    put_number(object, "maxRssBytes", FIELD_SIZE, result->max_rss);
    put_number(object, "stdoutBytes", FIELD_SIZE, result->outcome == UNSET ? UNSET : result->length[0]);
    put_number(object, "stderrBytes", FIELD_SIZE, result->outcome == UNSET ? UNSET : result->length[1]);
    put(object, "outputTruncated", json_boolean(is_truncated(job, attempt, result, details)));
    put_number(object, "leftoversKilled", FIELD_INTEGER, result->leftovers_killed);
    put(object, "outOfMemory", json_boolean(result->out_of_memory == true));
    buffer granted = {0};
    if (result->started_at != UNSET)
        store_grant_load(job->id, attempt, &granted);
    put(object, "granted", granted.size ? needs_to_json(granted.data) : json_null());
    buffer_free(&granted);
    put(object, "error", *result->error ? text_to_json(result->error, strlen(result->error)) : json_null());
}

static void put_program(json_t *object, const job_row *job, int64_t attempt, const job_spec *present) {
    job_spec past;
    const job_spec *spec = store_past_settings_load(job, attempt, &past) ? &past : present;
    const field *program = field_find(JOB_FIELDS, spec->command.data ? "command" : "argv");
    put(object, program->name, field_to_json(program, spec));
    fields_free(JOB_FIELDS, &past);
}

static json_t *report_attempts(const job_row *job, const job_spec *spec) {
    json_t *attempts = json_array();
    for (int64_t attempt = MAX(1, job->attempt - MOST_ATTEMPTS_REPORTED + 1); attempt <= job->attempt; attempt++) {
        attempt_result result;
        if (!store_attempt_load(job, attempt, &result))
            continue;
        json_t *object = json_pack("{ss}", "state", JOB_STATE_NAMES[value_or(result.outcome, JOB_RUNNING)]);
        put_result(object, job, attempt, &result, REPORT_ATTEMPTS);
        if (job->has_past_settings)
            put_program(object, job, attempt, spec);
        json_array_append_new(attempts, object);
    }
    return attempts;
}

json_t *report_job(const job_row *job, unsigned details) {
    job_spec spec;
    buffer batch = {0};
    store_job_load_spec(job, details & REPORT_ENV_AND_INPUT, &spec, &batch);
    buffer_free(&spec.cluster_job); /* it may be large, and only hooks need it */
    EACH_AFTER_KIND (kind)
        if (kind == AFTER_SUCCESS ? job->has_after : job->after_kinds & kind)
            store_edges_parents(job->id, kind, field_member(job_spec_after_field(kind), &spec));

    json_t *object = json_object();
    put_number(object, "id", FIELD_INTEGER, job->id);
    put(object, "state", json_string_nocheck(JOB_STATE_NAMES[job->state]));
    json_object_update_new(object, fields_to_json(JOB_FIELDS, &spec));
    if (!spec.name.data)
        put(object, "name", json_null());
    put(object, "batch", batch.data ? text_to_json(batch.data, batch.size) : json_null());
    firing_row firing = {.due_at = UNSET};
    put(object, "schedule",
        job->origin && store_firing_load(job->id, &firing) ? json_string(firing.name) : json_null());
    put_number(object, "dueAt", FIELD_TIME, firing.due_at);
    put_number(object, "parent", FIELD_INTEGER, job->parent);
    put_number(object, "submittedAt", FIELD_TIME, job->submitted_at);
    put(object, "waitingFor",
        job->waits_for
            ? json_string_nocheck(WAIT_REASON_NAMES[job_waits_for_room(job) ? WAITS_FOR_ROOM : job->waits_for])
            : json_null());
    put_number(object, "readyAt", FIELD_TIME, job->waits_for == WAITS_FOR_TIME ? job->ready_at : UNSET);
    if (store_job_is_unneeded(job))
        put(object, "unneeded", json_true());
    put_result(object, job, job->attempt, &job->last, details);
    if (details & REPORT_ATTEMPTS)
        put(object, "attempts", report_attempts(job, &spec));
    fields_free(JOB_FIELDS, &spec);
    buffer_free(&batch);
    return object;
}

json_t *report_request(const job_spec *spec) {
    json_t *request = json_pack("{ss}", "op", "submit");
    json_object_update_new(request, fields_to_json(JOB_FIELDS, spec));
    return request;
}

void report_shorten(json_t *object, size_t longest) {
    const char *name;
    json_t *value;
    void *next;
    bool is_shortened = false;
    json_object_foreach_safe(object, next, name, value) {
        if (json_dumpb(value, NULL, 0, JSON_ENCODE_ANY | JSON_COMPACT) <= longest)
            continue;
        is_shortened = true;
        buffer start = {0};
        buffer_add(&start, json_string_value(value), MIN(json_string_length(value), longest));
        if (start.size) {
            text_end_on_whole_character(&start);
            json_string_setn(value, start.data, start.size);
        } else {
            json_object_del(object, name);
        }
        buffer_free(&start);
    }
    if (is_shortened)
        json_object_set_new(object, "shortened", json_true());
}
