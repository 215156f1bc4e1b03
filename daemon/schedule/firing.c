#include "daemon/schedule/firing.h"

#include "daemon/jobs/notices.h"
#include "daemon/jobs/submit.h"
#include "daemon/os/accounts.h"
#include "daemon/os/usage.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "daemon/schedule/plan.h"
#include "daemon/schedule/schedule_notices.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/phrases.h"

#include <sys/param.h>

/* A pool with no queue has no room while it is paused. A firing has no caller who could try again later. */
static bool waits_out_pause(const pool *home) {
    return executor_is_paused(pool_executor(home)) &&
           (pool_settings_of(home)->policy == POOL_ABORT || pools_reserved_for(pool_name(home)));
}

bool firing_is_held_by_pause(const schedule_row *row) {
    int64_t id;
    job_row job;
    return store_firings_recent(row->id, &id, 1) && store_job_load(id, &job) &&
           (job_waits_for_room(&job) ||
            (job.state == JOB_QUEUED && is_true_at(row->definition, "queuesOnceInPause"))) &&
           executor_is_paused(pool_executor(pools_find(job.pool)));
}

static void log_unusable_option(const schedule_row *row, const problem *why) {
    store_log_for(row->uid, LOG_ERR, "%s:%lld: %s; the line runs without that option", row->file.data,
                  (long long)row->line, why->message);
}

/* Pools and resources come and go, so a crontab's options for them can only be judged now. */
static void drop_unusable_options(const schedule_row *row, job_spec *job) {
    problem why;
    if (!has_text(json_object_get(row->definition, "job"), "pool", CRON_POOL) && !pools_require(job->pool.data, &why)) {
        log_unusable_option(row, &why);
        buffer_truncate(&job->pool, 0);
        buffer_add_text(&job->pool, CRON_POOL);
    }
    const pool *home = job->needs.size ? pools_find(job->pool.data) : NULL;
    if (home && !resources_check_for_pool(job->pool.data, &pool_settings_of(home)->needs, &job->needs, &why)) {
        log_unusable_option(row, &why);
        buffer_free(&job->needs);
    }
}

void firing_check_options(const schedule_row *row) {
    const json_t *job = json_object_get(row->definition, "job");
    if (row->origin != ORIGIN_CRONTAB || (has_text(job, "pool", CRON_POOL) && !json_object_get(job, "needs")))
        return;
    job_spec spec;
    fields_init(JOB_FIELDS, &spec);
    if (fields_parse(JOB_FIELDS, &spec, job, "field", &(problem){0}))
        drop_unusable_options(row, &spec);
    fields_free(JOB_FIELDS, &spec);
}

static bool describe(const schedule_row *row, int64_t due_at, submission *request, problem *why) {
    submitted_job *job = request->jobs = memory_zeroed(sizeof *job);
    request->count = 1;
    fields_init(JOB_FIELDS, &job->spec);
    fields_init(JOB_FIELDS, &request->defaults);
    if (!fields_parse(JOB_FIELDS, &request->defaults, json_object_get(row->definition, "job"), "field", why))
        return false;
    if (row->origin == ORIGIN_CRONTAB)
        drop_unusable_options(row, &request->defaults);
    buffer_free(&request->defaults.key); /* older schedules may have one, which would stop every run but the first */
    request->defaults.paused = UNSET;    /* that is the schedule's */
    if (!request->defaults.name.data)
        buffer_add_text(&request->defaults.name, row->name);
    environment_add(&job->spec.env, "JOBD_DUE_AT", units_format_time(due_at).text);
    environment_add(&job->spec.env, "JOBD_SCHEDULE", row->name);
    job->whole = job_spec_with_defaults(&job->spec, &request->defaults);
    job->uid = json_integer_value(json_object_get(row->definition, "uid"));
    const pool *home = pools_find(job_spec_pool(&job->whole));
    request->feeds = home && (pool_settings_of(home)->policy == POOL_BLOCK || waits_out_pause(home));
    request->origin = row->origin;
    request->submitter = row->origin == ORIGIN_ADDED ? row->uid : account_of_owner()->uid;
    request->caller = UNSET;
    return true;
}

static int64_t submit_run(const schedule_row *row, int64_t due_at, submission *request, problem *why) {
    if (!describe(row, due_at, request, why) || submit_jobs(request, NULL, why) != SUBMISSION_DONE)
        return UNSET;
    const submitted_job *job = request->jobs;
    if (job->refusal)
        *why = *job->refusal;
    if (job->outcome == OUTCOME_DUPLICATE)
        problem_set(why, PROBLEM_CONFLICT, PHRASE_HOLDS_ITS_KEY, (long long)job->id);
    if (job->refusal || job->outcome == OUTCOME_DUPLICATE)
        return UNSET;
    store_firing_add(job->id, row, due_at);
    if (is_true_at(row->definition, "logsRuns"))
        store_log(LOG_INFO, "%s:%lld runs as job %lld of %s", row->file.data, (long long)row->line, (long long)job->id,
                  job->whole.user.data);
    return job->id;
}

int64_t firing_submit(const schedule_row *row, int64_t due_at, problem *why) {
    submission request = {0};
    int64_t job = submit_run(row, due_at, &request, why);
    submission_free(&request);
    return job;
}

static void note_end(schedule_row *row, const job_row *job) {
    timetable times = timetable_of(row->definition);
    bool stops = times.rule.stops_on_failure == true && job_state_in(job->state, FAILURE_STATES) && !row->paused;
    schedule_notices_note_run(row, job, stops);
    row->last_job = job->id;
    row->last_state = job->state;
    row->last_exit_code = job->last.exit_code;
    row->last_finished_at = job->last.finished_at;
    bool is_timed = job->last.started_at != UNSET && job->state != JOB_INTERRUPTED;
    row->last_run_time = is_timed ? MAX(0, job->last.finished_at - job->last.started_at) : UNSET;
    if (job->state == JOB_SUCCEEDED)
        row->last_success_at = job->last.finished_at;
    if (stops) {
        store_log(LOG_WARNING, "schedule %s has stopped, since job %lld did not succeed", row->name,
                  (long long)job->id);
        row->paused = true;
        row->fire_at = UNSET;
    }
    if (row->due_at == UNSET && times.rule.fixed_delay != UNSET)
        plan_due_time(row, &times, MIN(job->last.finished_at, clock_wall_ms()) + times.rule.fixed_delay);
    else if (row->fire_at == UNSET && row->due_at != UNSET)
        plan_look_at(row, clock_wall_ms());
    store_schedule_save_progress(row);
    timetable_free(&times);
}

static void note_change(const job_row *job) {
    bool has_ended = job_state_has_ended(job->state);
    store_firing_set_ended(job->id, has_ended);
    firing_row firing;
    schedule_row row;
    if (!has_ended || !store_firing_load(job->id, &firing))
        return;
    int64_t began_us = clock_steady_us();
    if (!store_schedule_load(firing.schedule, &row)) { /* it was removed during the run */
        notices_tell_of_job(job, notices_is_success(job) ? NOTIFY_SUCCESS : NOTIFY_FAILURE, UNSET, NULL);
        return;
    }
    note_end(&row, job);
    store_schedule_free(&row);
    usage_spend(row.uid, USAGE_FIRING_MICROSECONDS, clock_steady_us() - began_us);
}

void firing_note_new(int64_t job) {
    job_row row;
    if (store_job_load(job, &row) && job_state_has_ended(row.state))
        note_change(&row);
}

void firing_observe(const job_change *change) {
    if (change->after->origin && !job_is_notice(change->after) && !job_change_is_new(change) &&
        (job_change_ends(change) || job_change_reopens(change)))
        note_change(change->after);
}
