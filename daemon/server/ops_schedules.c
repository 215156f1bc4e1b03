/* The schedule ops. */
#include "daemon/jobs/notices.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/report.h"
#include "daemon/jobs/visibility.h"
#include "daemon/pools/pools.h"
#include "daemon/schedule/firing.h"
#include "daemon/schedule/schedules.h"
#include "daemon/server/handlers.h"
#include "daemon/store/job_insert.h"
#include "daemon/store/users.h"
#include "proto/base/clock.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/phrases.h"

#include <sys/param.h>

enum { LONGEST_SHORTENED_VALUE = 256 };

static bool op_schedule_add_parse(call *self, const json_t *job) {
    json_t *rest = json_copy((json_t *)job);
    bool valid = field_check_name(self->arguments.name.data, &self->why) &&
                 (self->arguments.settings = schedule_rule_take(rest, &self->why)) && op_submit_parse(self, rest);
    json_decref(rest);
    return valid;
}

static call_status reply_with_schedule(call *self, int64_t id) {
    schedule_row row;
    store_schedule_load(id, &row);
    json_t *schedule = schedules_report(&row);
    schedules_report_run_times(schedule, id);
    notices_report(schedule, (notice_topic){UNSET, id, integer_at(row.definition, "uid"), NULL});
    store_schedule_free(&row);
    int64_t ids[RECENT_RUNS];
    json_t *runs = json_array();
    job_row job;
    for (size_t i = 0, count = store_firings_recent(id, ids, RECENT_RUNS); i < count; i++)
        if (visibility_load_job(ids[i], call_viewer(self), &job, &(problem){0})) /* a line's user may have changed */
            json_array_append_new(runs, report_job(&job, 0));
    json_object_set_new(schedule, "runs", runs);
    return call_reply(self, json_pack("{so}", "schedule", schedule));
}

static call_status op_schedule_add(call *self) {
    submission *request = self->state;
    const char *name = self->arguments.name.data;
    if (!submit_check(request, &self->why))
        return call_fail(self);
    int64_t known = store_schedule_named(self->client->uid, name);
    if (known != UNSET && store_schedule_origin(known) != ORIGIN_ADDED)
        return CALL_FAIL(self, PROBLEM_CONFLICT,
                         "you have a schedule %s already, from a file; `jobctl schedule show %s` names that", name,
                         name);
    if (known != UNSET && self->arguments.replace != true)
        return CALL_FAIL(self, PROBLEM_CONFLICT, PHRASE_SCHEDULE_EXISTS, name);
    id_set own = {0};
    if (!self->client->is_owner)
        store_schedules_select(self->client->uid, &own);
    int64_t count = id_set_size(&own);
    id_set_free(&own);
    if (known == UNSET && count >= MOST_SCHEDULES_PER_USER)
        return CALL_FAIL(self, PROBLEM_REJECTED, PHRASE_TOO_MANY_SCHEDULES, MOST_SCHEDULES_PER_USER);
    const job_spec *spec = &request->jobs->whole;
    if (store_job_text_size(spec) + (int64_t)(spec->env.size + spec->input.size) >
        quota_bytes_left(self->client->uid, &self->why))
        return call_fail(self);
    schedule_row row = {.id = known, .uid = self->client->uid, .origin = ORIGIN_ADDED, .line = UNSET};
    snprintf(row.name, sizeof row.name, "%s", name);
    row.definition = schedules_define(json_incref(self->arguments.settings),
                                      fields_to_json(JOB_FIELDS, &request->jobs->whole), request->jobs->uid);
    int64_t id = schedules_put(&row);
    store_schedule_free(&row);
    return reply_with_schedule(self, id);
}

typedef struct {
    int64_t last_id;
    buffer text;
} schedule_listing;

static void list_schedule(schedule_listing *listing, int64_t id) {
    schedule_row row;
    store_schedule_load(id, &row);
    json_t *schedule = schedules_report(&row);
    if (listing->text.size > LARGEST_LIST_REPLY / 2)
        report_shorten(schedule, LONGEST_SHORTENED_VALUE);
    buffer_add_text(&listing->text, listing->last_id ? "," : "");
    text_add_json(&listing->text, schedule);
    listing->last_id = id;
    json_decref(schedule);
    store_schedule_free(&row);
}

static call_status op_schedule_list(call *self) {
    schedule_listing *listing = self->state = self->state ? self->state : memory_zeroed(sizeof *listing);
    size_t size_before = listing->text.size;
    id_set ids = {0};
    store_schedules_select(call_viewer(self), &ids);
    int64_t id;
    while ((id = id_set_after(&ids, listing->last_id)) != UNSET) {
        list_schedule(listing, id);
        if (store_time_is_up())
            break;
    }
    id_set_free(&ids);
    call_charge(self, listing->text.size - size_before);
    if (id != UNSET) {
        store_wake(&self->store_op);
        return CALL_PARKED;
    }
    buffer_format(&self->line, "{\"ok\":true,\"schedules\":[%s]}\n", listing->text.size ? listing->text.data : "");
    return CALL_REPLIED;
}

static void op_schedule_list_release(call *self) {
    buffer_free(&((schedule_listing *)self->state)->text);
    free(self->state);
}

/* Without `owner`, the client's own; for the daemon's owner, else another user's, if only one has that name. */
static int64_t find_schedule(const call *self, const char *name) {
    int64_t uid;
    if (!self->arguments.owner.data)
        return value_or(store_schedule_named(self->client->uid, name), store_schedule_named(call_viewer(self), name));
    if (!units_parse_integer(self->arguments.owner.data, &uid) || uid < 0)
        return UNSET;
    if (uid == (uid_t)self->client->uid)
        return store_schedule_named(self->client->uid, name);
    return self->client->is_owner ? store_schedule_named_by_uid(uid, name) : UNSET;
}

static call_status show(call *self, schedule_row *row) {
    return reply_with_schedule(self, row->id);
}

static call_status with_schedule(call *self, call_status (*act)(call *self, schedule_row *row)) {
    const char *name = self->arguments.name.data;
    schedule_row row;
    if (!store_schedule_load(find_schedule(self, name), &row))
        return CALL_FAIL(self, PROBLEM_NOT_FOUND, PHRASE_NO_SUCH_SCHEDULE, name);
    call_status status = act(self, &row);
    if (act != show && !self->has_failed)
        call_audit(self, "%s %s of %s", self->op->name, row.name, store_user_load(row.uid).name);
    store_schedule_free(&row);
    return status;
}

/* A line that root has written for a user is not that user's to switch off or set going. */
static bool may_control(call *self, const schedule_row *row) {
    return self->client->is_owner || row->origin == ORIGIN_ADDED ||
           FAIL(&self->why, PROBLEM_DENIED, "%s comes from %s, and only the daemon's owner may control it", row->name,
                row->file.data);
}

static call_status set_paused(call *self, schedule_row *row, bool paused) {
    if (!may_control(self, row))
        return call_fail(self);
    schedules_pause(row, paused);
    return show(self, row);
}

static call_status pause_schedule(call *self, schedule_row *row) {
    return set_paused(self, row, true);
}

static call_status resume_schedule(call *self, schedule_row *row) {
    return set_paused(self, row, false);
}

static call_status run_now(call *self, schedule_row *row) {
    if (!may_control(self, row))
        return call_fail(self);
    timetable times = timetable_of(row->definition);
    id_set unfinished = {0};
    if (times.rule.overlap != OVERLAP_ALLOW)
        store_firings_unfinished(row->id, &unfinished);
    int64_t rival = unfinished.count ? unfinished.ranges->first : 0;
    id_set_free(&unfinished);
    timetable_free(&times);
    if (rival)
        return CALL_FAIL(self, PROBLEM_CONFLICT, PHRASE_RUN_HAS_NOT_ENDED, (long long)rival, row->name);
    int64_t job = firing_submit(row, clock_wall_ms(), &self->why);
    firing_note_new(job);
    return job == UNSET ? call_fail(self) : call_reply(self, json_pack("{sI}", "id", (json_int_t)job));
}

static call_status remove_schedule(call *self, schedule_row *row) {
    if (row->origin != ORIGIN_ADDED)
        return CALL_FAIL(self, PROBLEM_CONFLICT, "%s comes from %s:%lld; remove it there, or pause it", row->name,
                         row->file.data, (long long)row->line);
    store_schedule_remove(row->id);
    return call_reply(self, NULL);
}

static call_status op_schedule_show(call *self) {
    return with_schedule(self, show);
}

static call_status op_schedule_pause(call *self) {
    return with_schedule(self, pause_schedule);
}

static call_status op_schedule_resume(call *self) {
    return with_schedule(self, resume_schedule);
}

static call_status op_schedule_run(call *self) {
    return with_schedule(self, run_now);
}

static call_status op_schedule_remove(call *self) {
    return with_schedule(self, remove_schedule);
}

const op_handler SCHEDULE_HANDLERS[] = {
    {"schedule.add", op_schedule_add, .is_audited = true, .parse = op_schedule_add_parse, .goes_alone = true,
     .release = op_submit_release},
    {"schedule.list", op_schedule_list, .goes_alone = true, .release = op_schedule_list_release},
    {"schedule.show", op_schedule_show, .goes_alone = true},
    {"schedule.pause", op_schedule_pause, .goes_alone = true},
    {"schedule.resume", op_schedule_resume, .goes_alone = true},
    {"schedule.run", op_schedule_run, .goes_alone = true},
    {"schedule.remove", op_schedule_remove, .goes_alone = true},
    {0},
};
