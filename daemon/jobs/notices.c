#include "daemon/jobs/notices.h"

#include "daemon/attempts/short_output.h"
#include "daemon/jobs/notice_delivery.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/reasons.h"
#include "daemon/jobs/report.h"
#include "daemon/jobs/submit.h"
#include "daemon/model/notice_message.h"
#include "daemon/os/accounts.h"
#include "daemon/os/log.h"
#include "daemon/store/edges.h"
#include "daemon/store/job_changes.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <unistd.h>

#define TRIAL "trial"

enum { KEPT_OUTPUT = 2000, LONGEST_REPORTED_VALUE = 1024, MOST_REPORTED = 2 * MOST_TARGETS };

static int64_t given_up;
static int64_t given_up_at = UNSET;

static void note_given_up(void) {
    store_assign(&given_up, given_up + 1);
    store_assign(&given_up_at, clock_wall_ms());
}

int64_t notices_last_given_up_at(void) {
    return given_up_at;
}

int64_t notices_count_given_up(void) {
    return given_up;
}

/* `spec` has what is particular to the notice. UNSET if its user may have no more. */
static int64_t store(job_spec spec, int64_t uid, notice_topic topic, const notice_row *row) {
    problem why;
    if (!quota_check_notice(uid, &why)) {
        store_log_for(uid, LOG_ERR, "a notice (%s) for %s is given up: %s", row->event, spec.user.data, why.message);
        note_given_up();
        return UNSET;
    }
    spec.name = (buffer){.data = (char *)row->event, .size = strlen(row->event)};
    spec.retries = value_or(spec.retries, NOTICE_RETRIES);
    spec.retry_delay = NOTICE_FIRST_DELAY_MS;
    spec.output_limit = KEPT_OUTPUT;
    spec.merge_output = true;
    int64_t id = submit_notice(&spec, uid);
    store_notice_add(id, topic, row);
    return id;
}

/* A draft that owns what it needs, with the message as `input`. */
typedef struct {
    notice_topic topic;
    const char *event;
    buffer batch;
    job_spec asker;
    int64_t variables_from;
} pending;

static int64_t store_for_target(const pending *self, const char *target) {
    notice_row row = {.mailed_attempt = UNSET};
    snprintf(row.event, sizeof row.event, "%s", self->event);
    snprintf(row.pool, sizeof row.pool, "%s", job_spec_pool(&self->asker));
    snprintf(row.target, sizeof row.target, "%s", target);
    target_kind kind = notify_target_kind(target, NULL);
    const account *owner = account_of_owner();
    job_spec spec;
    fields_init(JOB_FIELDS, &spec);
    spec.command = (buffer){.data = row.target, .size = strlen(target)};
    spec.input = self->asker.input;
    spec.retries = self->asker.retries;
    spec.key = self->asker.key;
    spec.cluster_job = self->asker.cluster_job;
    spec.user = kind == TARGET_NOTIFIER ? (buffer){.data = owner->name, .size = strlen(owner->name)} : self->asker.user;
    buffer chosen = {0};
    if (kind == TARGET_URL)
        notice_delivery_copy_for_curl(&chosen, &self->asker.env);
    if (kind == TARGET_NOTIFIER && spec.cluster_job.data)
        environment_set_value(&chosen, "JOBD_SOCKET", environment_get(&self->asker.env, "JOBD_SOCKET"));
    spec.env = kind == TARGET_COMMAND ? self->asker.env : chosen;
    if (kind == TARGET_COMMAND) {
        spec.cwd = self->asker.cwd;
        spec.umask = self->asker.umask;
    }
    int64_t id = store(spec, kind == TARGET_NOTIFIER ? owner->id : self->topic.uid, self->topic, &row);
    buffer_free(&chosen);
    return id;
}

/* Frees it. */
static int64_t store_all(pending *self) {
    if (self->variables_from)
        store_job_load_variables(self->variables_from, &self->asker.env);
    int64_t id = UNSET;
    BUFFER_EACH_WORD (target, &self->asker.notify.targets)
        id = store_for_target(self, target);
    fields_free(JOB_FIELDS, &self->asker);
    buffer_free(&self->batch);
    free(self);
    return id;
}

static pending *prepare(notice_draft draft) {
    pending *self = memory_zeroed(sizeof *self);
    *self = (pending){draft.topic, draft.event, .variables_from = draft.variables_from};
    if (draft.topic.batch)
        buffer_add_text(&self->batch, draft.topic.batch);
    self->topic.batch = self->batch.data;
    const job_spec *asker = draft.asker;
    job_spec needed;
    fields_init(JOB_FIELDS, &needed);
    needed.notify = asker->notify;
    needed.user = asker->user;
    needed.pool = asker->pool;
    needed.cwd = asker->cwd;
    needed.umask = asker->umask;
    needed.env = asker->env;
    fields_init(JOB_FIELDS, &self->asker);
    fields_copy_missing(JOB_FIELDS, &self->asker, &needed);

    char host[256] = "";
    gethostname(host, sizeof host - 1);
    json_t *message = json_pack("{sssoss}", "event", draft.event, "host", text_to_json_escaped(host), "output", "");
    json_object_update_new(message, draft.facts);
    notice_message_complete(message);
    text_add_json(&self->asker.input, message);
    json_decref(message);
    return self;
}

static void store_later(void *subject, int64_t unused) {
    (void)unused;
    store_all(subject);
}

void notices_add(notice_draft draft) {
    store_after_operation(store_later, prepare(draft), 0);
}

/* One receiver need not learn the URL of another. */
static void trim_report(json_t *report) {
    json_object_del(report, "notify");
    report_shorten(report, LONGEST_REPORTED_VALUE);
}

static json_t *facts_from_cluster(const json_t *message) {
    static const char *const topics[] = {"job", "schedule", "batch"};
    json_t *facts = json_deep_copy(message);
    for (size_t i = 0; i < COUNT_OF(topics); i++)
        if (json_is_null(json_object_get(facts, topics[i])))
            json_object_del(facts, topics[i]);
    if (has_text(facts, "event", NOTIFY_EVENTS[NOTIFY_MISSED]))
        report_shorten(facts, LONGEST_REPORTED_VALUE);
    else if (json_object_get(facts, "job"))
        trim_report(json_object_get(facts, "job"));
    return facts;
}

int64_t notices_add_single(const job_spec *asker, int64_t uid, const json_t *message) {
    pending *self = prepare((notice_draft){{UNSET, UNSET, uid, NULL},
                                           message ? text_at(message, "event") : TRIAL,
                                           asker,
                                           .facts = message ? facts_from_cluster(message) : json_object()});
    self->asker.retries = 0;
    if (asker->key.data)
        buffer_add_text(&self->asker.key, asker->key.data);
    if (asker->cluster_job.data)
        buffer_add_text(&self->asker.cluster_job, asker->cluster_job.data);
    return store_all(self);
}

void notices_add_mail(const job_row *job, int64_t schedule, const char *addresses, const job_spec *mail) {
    notice_row row = {.mailed_attempt = job->attempt, .event = "output"};
    snprintf(row.pool, sizeof row.pool, "%s", job->pool);
    snprintf(row.target, sizeof row.target, "mailto:%s", addresses);
    store(*mail, job->uid, (notice_topic){job->id, schedule, job->uid, NULL}, &row);
}

json_t *notices_last_lines(const job_row *job) {
    buffer lines = {0};
    buffer_reserve(&lines, 0);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        int64_t length = job->last.length[stream];
        output_query query = {job->id, job->attempt,
                              stream,  store_attempt_output_limit(job, job->attempt),
                              length,  .tail = NOTICE_OUTPUT_BYTES};
        short_output_load(&query, NULL);
        buffer tail = {0};
        output_read_up_to(query, length, &tail);
        notice_message_add_lines(&lines, &tail, (int64_t)tail.size < length);
        buffer_free(&tail);
    }
    json_t *text = text_to_json_escaped(lines.data);
    buffer_free(&lines);
    return text;
}

static json_t *facts_of_job(const job_row *job, json_t *more) {
    json_t *report = report_job(job, 0);
    if (job->state == JOB_SKIPPED)
        json_object_set_new(report, "reason", reasons_describe(job));
    trim_report(report);
    json_t *schedule = json_object_get(report, "schedule");
    json_t *facts = json_pack("{sO*soso}", "schedule", json_is_string(schedule) ? schedule : NULL, "job", report,
                              "output", notices_last_lines(job));
    json_object_update(facts, more);
    return facts;
}

bool notices_tell_of_job(const job_row *job, notify_event happened, int64_t schedule, json_t *more_facts) {
    if (!job->notifies)
        return false;
    job_spec spec;
    store_job_load_spec(job, false, &spec, NULL);
    notify_event event = notify_choose_event(&spec.notify, happened, job->origin);
    if (event != NOTIFY_NOTHING)
        notices_add((notice_draft){{job->id, schedule, job->uid, NULL},
                                   NOTIFY_EVENTS[event],
                                   &spec,
                                   job->id,
                                   facts_of_job(job, event == NOTIFY_SUCCESS ? NULL : more_facts)});
    fields_free(JOB_FIELDS, &spec);
    return event != NOTIFY_NOTHING;
}

bool notices_is_success(const job_row *job) {
    return job->state == JOB_SUCCEEDED || store_job_is_unneeded(job);
}

void notices_report(json_t *object, notice_topic topic) {
    id_set ids = {0};
    store_notices_select(topic, MOST_REPORTED, &ids);
    if (ids.count)
        json_object_set_new(object, "notices", json_array());
    job_row job;
    notice_row row;
    ID_SET_EACH (id, &ids) {
        if (!store_job_load(id, &job) || !store_notice_load(id, &row))
            continue;
        const char *state = job.state == JOB_SUCCEEDED        ? "arrived"
                            : !job_state_has_ended(job.state) ? "pending"
                            : job.state == JOB_CANCELLED      ? "cancelled"
                                                              : "givenUp";
        json_array_append_new(json_object_get(object, "notices"),
                              json_pack("{sIsssosssI}", "id", (json_int_t)id, "event", row.event, "target",
                                        text_to_json(row.target, strlen(row.target)), "state", state, "attempts",
                                        (json_int_t)job.attempt - (job.state == JOB_RUNNING)));
    }
    id_set_free(&ids);
}

/* A URL or a command may hold a secret. */
static void log_failure(const job_row *job, const notice_row *row, bool is_given_up) {
    target_kind kind = notify_target_kind(row->target, NULL);
    buffer about = {0};
    buffer_add_text(&about, row->event);
    if (row->subject != UNSET)
        buffer_format(&about, " of job %" PRId64, row->subject);
    store_log_for(job->uid, is_given_up ? LOG_ERR : LOG_WARNING,
                  "notice %" PRId64 " (%s) to %s %s; `jobctl logs %" PRId64 "` has the cause", job->id, about.data,
                  kind == TARGET_URL       ? "a URL"
                  : kind == TARGET_COMMAND ? "a command"
                                           : row->target,
                  is_given_up ? "is given up" : "did not arrive, and will be tried again", job->id);
    buffer_free(&about);
}

/* A trial, or a cluster's: whoever asked for it sees its result. Cron's mail may lack retries too. */
static bool is_single(const job_row *job, const notice_row *row) {
    return !job->retries && row->mailed_attempt == UNSET;
}

static void observe_notice(const job_change *change) {
    const job_row *job = change->after;
    notice_row row;
    if (change->event != JOB_EVENT_FINISH || !job_state_in(change->facts->result->outcome, FAILURE_STATES) ||
        !store_notice_load(job->id, &row) || is_single(job, &row))
        return;
    bool is_given_up = job_state_has_ended(job->state);
    if (is_given_up)
        note_given_up();
    if (is_given_up || job->attempt == job->attempts_before + 1)
        log_failure(job, &row, is_given_up);
}

void notices_observe(const job_change *change) {
    const job_row *job = change->after;
    if (job_is_notice(job))
        observe_notice(change);
    if (!job->notifies || job->origin)
        return;
    const job_row *before = change->before;
    bool may_have_been_unneeded = before->state == JOB_SKIPPED && (before->after_kinds & AFTER_FAILURE);
    if (job_change_reopens(change))
        store_job_set_had_failed(job->id, before->state != JOB_SUCCEEDED && !may_have_been_unneeded);
    if (job_change_ends(change))
        notices_tell_of_job(job,
                            !notices_is_success(job)        ? NOTIFY_FAILURE
                            : store_job_had_failed(job->id) ? NOTIFY_RECOVERY
                                                            : NOTIFY_SUCCESS,
                            UNSET, NULL);
}
