#include "daemon/jobs/attempt_records.h"

#include "daemon/attempts/allowances.h"
#include "daemon/attempts/claim_ahead.h"
#include "daemon/attempts/hook_queue.h"
#include "daemon/attempts/short_output.h"
#include "daemon/jobs/change.h"
#include "daemon/jobs/job_hooks.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/steps.h"
#include "daemon/jobs/watches.h"
#include "daemon/os/active_config.h"
#include "daemon/os/crash_point.h"
#include "daemon/os/site.h"
#include "daemon/pools/pools.h"
#include "daemon/store/claims.h"
#include "daemon/store/grants.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/schedule_rows.h"

#include <sys/param.h>

static order_adjuster *const *order_adjusters;
static bool has_stopped_claiming;

void attempt_records_find_log_tag(const job_row *job, char tag[LONGEST_NAME + 1]) {
    firing_row firing;
    if (site.crontab_path && job->origin && store_firing_load(job->id, &firing))
        memcpy(tag, firing.name, sizeof firing.name);
    else
        *tag = '\0';
}

static void fill_in_order(attempt_order *order, const job_row *job) {
    const pool_settings *settings = pool_settings_of(order->pool);
    /* A job is `running` here only if an attempt that never started has left it so. */
    order->number = job->attempt + (job->state != JOB_RUNNING);
    order->uid = job->uid;
    attempt_records_find_log_tag(job, order->log_tag);
    order->needs_session = !account_is_owner(job->uid);
    order->allowance_slot = account_is_owner(job->uid) ? 0 : allowances_set(job->uid, quota_output_left(job->uid));
    order->settings = settings->worker;
    order->runs_after_hook = settings->after_execute.size > 0;
    fields_free(JOB_FIELDS, &order->spec);
    store_job_load_spec(job, true, &order->spec, NULL);
    order->merges_streams = order->spec.merge_output == true;
    if (!order->spec.interpreter.data)
        buffer_add_text(&order->spec.interpreter, settings->interpreter.data);
    job_row about_to_run = *job;
    about_to_run.state = JOB_RUNNING;
    about_to_run.attempt = order->number;
    hook_free(order->before_hook);
    order->before_hook = job_hooks_create("beforeExecute", &settings->before_execute, &about_to_run);
    for (order_adjuster *const *adjust = order_adjusters; *adjust; adjust++)
        (*adjust)(job, order);
    const buffer *service = &active_config()->daemon.pam_service;
    buffer_free(&order->pam_service);
    if (order->needs_session && service->size && account_of_owner()->uid == 0)
        buffer_add_text(&order->pam_service, service->data);
}

static void cancel_attempt(void *unused, int64_t job) {
    (void)unused;
    attempts_cancel(job);
}

static void add_claim(attempt *work, const job_row *job) {
    attempt_order *order = attempt_order_of(work);
    fill_in_order(order, job);
    if (job->cancel_requested)
        store_after_commit(cancel_attempt, NULL, job->id);
    store_claim_add(job->id, order->number);
    CRASH_POINT("claim-written");
    store_after_commit(attempt_note_stored, work, CLAIM_HELD);
}

/* A job that started now would lose its output. */
static store_status await_disk_space(pool *home, const job_row *job) {
    if (!executor_is_paused(pool_executor(home)))
        return STORE_LATER;
    attempts_return_to_queue(job->id);
    return STORE_PARKED;
}

static store_status record_start(attempt *work, const attempt_view *view) {
    const attempt_order *order = attempt_order_of(work);
    watches_wake(order->job);       /* it may have printed more */
    if (view->claim == CLAIM_SHOWN) /* another worker may have it by now, with other devices */
        store_grant_save(order->job, order->number, &view->granted);
    if (view->claim >= (view->phase == PHASE_AHEAD ? CLAIM_HELD : CLAIM_SHOWN))
        return STORE_PARKED;
    job_row job;
    if (!store_job_load(order->job, &job) || (job.state != JOB_QUEUED && job.waits_for != WAITS_FOR_TURN &&
                                              !(job.state == JOB_RUNNING && view->claim != CLAIM_NONE))) {
        attempts_drop(order->job);
        return STORE_PARKED;
    }
    if (view->claim < CLAIM_HELD) {
        if (has_stopped_claiming)
            return STORE_PARKED;
        if (steps_dooms(job.id)) {
            change_cancel(&job);
            return STORE_PARKED;
        }
        if (job.paused && change_withdraw(&job)) { /* it was under way at its pause, but did not start after all */
            lifecycle_apply(&job, JOB_EVENT_ADVANCE);
            return STORE_PARKED;
        }
        if (!store_has_disk_space())
            return await_disk_space(order->pool, &job);
        if (job.waits_for == WAITS_FOR_TURN)
            lifecycle_apply(&job, JOB_EVENT_TURN);
        add_claim(work, &job);
    }
    if (view->phase != PHASE_AHEAD) {
        lifecycle_apply_with(&job, JOB_EVENT_START,
                             (job_facts){.attempt = order->number, .started_at = view->started_at});
        store_grant_save(job.id, order->number, &view->granted);
        store_after_commit(attempt_note_stored, work, CLAIM_SHOWN);
        pool_notify(order->pool, POOL_MAY_HAVE_ROOM);
    }
    return STORE_PARKED;
}

/* Returns the afterExecute hook. It sees this attempt's result, also when the job goes on to another. */
static hook *add_result(job_row *job, int64_t number, attempt_result *result, const side_place *place) {
    short_output_store(place, result);
    job_row ended = *job;
    ended.state = result->outcome;
    ended.attempt = number;
    ended.last = *result;
    store_claim_remove(job->id);
    job_facts facts = {.attempt = number, .started_at = result->started_at, .result = result};
    if (job->state != JOB_RUNNING) /* it was so short that its start was never stored */
        lifecycle_apply_with(job, JOB_EVENT_START, facts);
    lifecycle_apply_with(job, JOB_EVENT_FINISH, facts);
    if (!job_state_has_ended(job->state))
        CRASH_POINT("retry-written");
    CRASH_POINT("result-written");
    return job_hooks_create("afterExecute", &pool_settings_of(pools_find(job->pool))->after_execute, &ended);
}

void attempt_records_add_result(job_row *job, attempt_result *result, const side_place *place) {
    hook_queue_add(add_result(job, place->attempt, result, place));
}

/* Its output has counted as that of a running job, and now counts as stored. */
static void settle_allowance(void *work, int64_t output_left) {
    const attempt_order *order = attempt_order_of(work);
    const int64_t *lengths = attempt_ending_of(work)->result.length;
    int64_t limit = order->spec.output_limit;
    allowances_note_stored(allowances_set(order->uid, output_left), MIN(lengths[0], limit) + MIN(lengths[1], limit));
}

static void record_end(attempt *work, const attempt_view *view) {
    const attempt_order *order = attempt_order_of(work);
    attempt_ending *ending = attempt_ending_of(work);
    job_row job;
    if (!store_job_load(order->job, &job))
        return;
    store_grant_save(job.id, order->number, &view->granted);
    hook *after_hook = add_result(&job, order->number, &ending->result, &ending->place);
    if (order->allowance_slot)
        store_after_commit(settle_allowance, work, quota_output_left(order->uid));
    hook_free(ending->after_hook);
    ending->after_hook = order->runs_after_hook ? after_hook : NULL;
    if (!order->runs_after_hook)
        hook_queue_add(after_hook);
    pool_notify(order->pool, POOL_MAY_HAVE_ROOM);
    claim_ahead_top_up(order->pool);
}

static void give_up_claim(int64_t id, bool is_postponed) {
    job_row job;
    if (!store_claim_remove(id) || !store_job_load(id, &job))
        return;
    if (job.state == JOB_RUNNING)
        lifecycle_apply(&job, JOB_EVENT_UNSTART);
    if (job.state == JOB_QUEUED && is_postponed)
        lifecycle_apply(&job, JOB_EVENT_POSTPONE);
    else if (job.state == JOB_QUEUED && job.cancel_requested)
        change_cancel(&job);
}

static store_status record(attempt *work, const attempt_view *view) {
    if (view->phase == PHASE_AHEAD || attempt_phase_has_worker(view->phase))
        return record_start(work, view);
    if (view->phase == PHASE_ENDED)
        record_end(work, view);
    else if (view->is_latest && view->claim != CLAIM_NONE)
        give_up_claim(attempt_order_of(work)->job, view->phase == PHASE_POSTPONED);
    return STORE_FINISHED;
}

void attempt_records_init(order_adjuster *const *adjusters) {
    order_adjusters = adjusters;
    attempts_init(record);
}

void attempt_records_stop_claiming(void) {
    has_stopped_claiming = true;
}
