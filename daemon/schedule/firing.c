#include "daemon/schedule/firing.h"

#include "daemon/jobs/submit.h"
#include "daemon/os/accounts.h"
#include "daemon/os/log.h"
#include "daemon/pools/pools.h"
#include "daemon/schedule/cron/mail.h"
#include "daemon/schedule/ticker.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"

#include <sys/param.h>

static void free_submission(void *request, int64_t unused) {
    (void)unused;
    submission_free(request);
    free(request);
}

/* A pool with no queue has no room while it is paused. A firing has no caller who could try again later. */
static bool waits_out_pause(const pool *home) {
    return executor_is_paused(home->executor) &&
           (home->settings.policy == POOL_ABORT || strcmp(home->name, CRON_POOL) == 0);
}

bool firing_is_held_by_pause(const schedule_row *row) {
    int64_t id;
    job_row job;
    return store_firings_recent(row->id, &id, 1) && store_job_load(id, &job) &&
           (job.waits_for == WAITS_FOR_ROOM || (job.state == JOB_QUEUED && row->origin == ORIGIN_CRONTAB)) &&
           executor_is_paused(pools_find(job.pool)->executor);
}

static submission *describe(const schedule_row *row, int64_t due_at, problem *why) {
    submission *request = memory_zeroed(sizeof *request);
    store_defer(free_submission, free_submission, request, 0);
    submitted_job *job = request->jobs = memory_zeroed(sizeof *job);
    request->count = 1;
    fields_init(JOB_FIELDS, &job->spec);
    fields_init(JOB_FIELDS, &request->defaults);
    if (!fields_parse(JOB_FIELDS, &request->defaults, json_object_get(row->definition, "job"), "field", why))
        return NULL;
    buffer_free(&request->defaults.key); /* older schedules may have one, which would stop every run but the first */
    if (!request->defaults.name.data)
        buffer_add_text(&request->defaults.name, row->name);
    environment_add(&job->spec.env, "JOBD_DUE_AT", units_format_time(due_at).text);
    environment_add(&job->spec.env, "JOBD_SCHEDULE", row->name);
    job->whole = job_spec_with_defaults(&job->spec, &request->defaults);
    job->uid = json_integer_value(json_object_get(row->definition, "uid"));
    const pool *home = pools_find(job_spec_pool(&job->whole));
    request->feeds = home && (home->settings.policy == POOL_BLOCK || waits_out_pause(home));
    request->origin = row->origin;
    request->submitter = row->origin == ORIGIN_ADDED ? row->uid : account_of_owner()->uid;
    request->caller = UNSET;
    return request;
}

int64_t firing_submit(const schedule_row *row, int64_t due_at, problem *why) {
    submission *request = describe(row, due_at, why);
    if (!request || submit_jobs(request, NULL, why) != SUBMISSION_DONE)
        return UNSET;
    const submitted_job *job = request->jobs;
    if (job->refusal)
        *why = *job->refusal;
    if (job->outcome == OUTCOME_DUPLICATE)
        problem_set(why, PROBLEM_CONFLICT, "job %lld holds its key or unique value", (long long)job->id);
    if (job->refusal || job->outcome == OUTCOME_DUPLICATE)
        return UNSET;
    store_firing_add(job->id, row, due_at);
    if (row->origin == ORIGIN_CRONTAB && !json_is_true(json_object_get(row->definition, "isQuiet")))
        log_message(LOG_INFO, "%s:%lld runs as job %lld of %s", row->file.data, (long long)row->line,
                    (long long)job->id, job->whole.user.data);
    return job->id;
}

void firing_note_new(int64_t job) {
    job_row row;
    if (store_job_load(job, &row) && job_state_has_ended(row.state))
        firing_note_change(&row);
}

static void note_end(schedule_row *row, const job_row *job) {
    timetable times = timetable_of(row->definition);
    row->last_job = job->id;
    row->last_state = job->state;
    row->last_exit_code = job->last.exit_code;
    row->last_finished_at = job->last.finished_at;
    if (job->state == JOB_SUCCEEDED)
        row->last_success_at = job->last.finished_at;
    if (times.rule.stops_on_failure == true && job_state_in(job->state, FAILURE_STATES) && !row->paused) {
        log_message(LOG_WARNING, "schedule %s has stopped, since job %lld did not succeed", row->name,
                    (long long)job->id);
        row->paused = true;
        row->fire_at = UNSET;
    }
    if (row->due_at == UNSET && times.rule.fixed_delay != UNSET)
        ticker_plan(row, &times, MIN(job->last.finished_at, clock_wall_ms()) + times.rule.fixed_delay);
    else if (row->fire_at == UNSET && row->due_at != UNSET)
        ticker_plan_held(row);
    store_schedule_save_progress(row);
    timetable_free(&times);
}

void firing_note_change(const job_row *job) {
    bool has_ended = job_state_has_ended(job->state);
    store_firing_set_ended(job->id, has_ended);
    firing_row firing;
    schedule_row row;
    if (!has_ended || !store_firing_load(job->id, &firing))
        return;
    mail_send_after_commit(job, &firing);
    if (!store_schedule_load(firing.schedule, &row))
        return;
    note_end(&row, job);
    store_schedule_free(&row);
}
