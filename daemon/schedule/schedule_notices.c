#include "daemon/schedule/schedule_notices.h"

#include "daemon/jobs/notices.h"
#include "daemon/jobs/report.h"
#include "daemon/os/log.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/describe.h"

#include <inttypes.h>

enum { PAUSE_MS = 3600 * 1000, LONGEST_PROGRAM = 1024 };

/* The clock may have been set back. */
static bool may_tell(const repeated_event *self) {
    return llabs(clock_wall_ms() - self->told_at) >= PAUSE_MS;
}

static void note_told(repeated_event *self, bool was_wanted) {
    *self = (repeated_event){.told_at = was_wanted ? clock_wall_ms() : 0};
}

/* `cause` may be NULL. */
static void tell_of_misses(schedule_row *row, int64_t due_at, const char *cause, bool stops) {
    const json_t *job = json_object_get(row->definition, "job");
    job_spec spec;
    fields_init(JOB_FIELDS, &spec);
    bool is_wanted = json_object_get(job, "notify") && fields_parse(JOB_FIELDS, &spec, job, "field", &(problem){0}) &&
                     notify_choose_event(&spec.notify, NOTIFY_MISSED, true) == NOTIFY_MISSED;
    if (is_wanted) {
        buffer reason = {0};
        text_escape(&reason, cause, cause ? strlen(cause) : 0);
        json_t *facts =
            json_pack("{sssIsoss?sO*sO*}", "schedule", row->name, "count", (json_int_t)row->missed_notices.untold,
                      "dueAt", field_number_to_json(FIELD_TIME, due_at), "reason", cause ? reason.data : NULL,
                      "command", json_object_get(job, "command"), "argv", json_object_get(job, "argv"));
        if (stops)
            json_object_set_new(facts, "stopped", json_true());
        report_shorten(facts, LONGEST_PROGRAM);
        notices_add((notice_draft){{UNSET, row->id, integer_at(row->definition, "uid"), NULL},
                                   NOTIFY_EVENTS[NOTIFY_MISSED],
                                   &spec,
                                   .facts = facts});
        buffer_free(&reason);
    }
    note_told(&row->missed_notices, is_wanted);
    fields_free(JOB_FIELDS, &spec);
}

static void log_failure(const schedule_row *row, const job_row *job) {
    json_t *report = report_job(job, 0);
    buffer outcome = {0};
    describe_outcome(&outcome, report);
    store_log_for(row->uid, LOG_WARNING, "schedule %s: job %" PRId64 " ended as %s", row->name, job->id, outcome.data);
    buffer_free(&outcome);
    json_decref(report);
}

static bool tell_of_run(const schedule_row *row, const job_row *job, notify_event event, int64_t count, bool stops) {
    json_t *facts = json_pack("{sIso*}", "count", (json_int_t)count, "stopped", stops ? json_true() : NULL);
    bool was_wanted = notices_tell_of_job(job, event, row->id, facts);
    json_decref(facts);
    return was_wanted;
}

void schedule_notices_note_run(schedule_row *row, const job_row *job, bool stops) {
    repeated_event *told = &row->failure_notices;
    if (notices_is_success(job)) {
        tell_of_run(row, job, row->failures ? NOTIFY_RECOVERY : NOTIFY_SUCCESS, row->failures, false);
        row->failures = 0;
        note_told(told, false);
    } else {
        log_failure(row, job);
        row->failures++;
        told->untold++;
        if (stops || may_tell(told))
            note_told(told, tell_of_run(row, job, NOTIFY_FAILURE, told->untold, stops));
    }
    if (row->missed_notices.untold && may_tell(&row->missed_notices))
        tell_of_misses(row, UNSET, NULL, false);
}

void schedule_notices_note_miss(schedule_row *row, int64_t due_at, const char *cause) {
    store_log_for(row->uid, LOG_WARNING, "schedule %s did not run at %s: %s", row->name, units_format_time(due_at).text,
                  cause);
    row->missed++;
    row->last_missed_at = clock_wall_ms();
    row->missed_notices.untold++;
    if (may_tell(&row->missed_notices))
        tell_of_misses(row, due_at, cause, false);
}

void schedule_notices_note_fault(schedule_row *row) {
    if (!row->paused)
        tell_of_misses(row, UNSET, row->fault, true);
}
