#include "daemon/attempts/worker.h"

#include "daemon/attempts/attempt.h"
#include "daemon/attempts/grant_delivery.h"
#include "daemon/attempts/job_log.h"
#include "daemon/attempts/lease.h"
#include "daemon/attempts/orphans.h"
#include "daemon/attempts/output.h"
#include "daemon/attempts/results.h"
#include "daemon/attempts/start_message.h"
#include "daemon/os/crash_point.h"
#include "daemon/os/log.h"
#include "daemon/os/usage.h"
#include "daemon/pools/batches.h"
#include "daemon/store/disk.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <stdatomic.h>

enum { ACCOUNT_LIFETIME_MS = 1000, COMPLAINT_PAUSE_MS = 60000 };

typedef struct {
    runner_link *runner;
    account user; /* the last one that it looked up */
    int64_t user_found_at;
} worker;

static bool is_time_to_complain(void) {
    static atomic_int_fast64_t next_complaint_at;
    int64_t now = clock_steady_ms();
    bool is_time = now >= next_complaint_at;
    if (is_time)
        next_complaint_at = now + COMPLAINT_PAUSE_MS;
    return is_time;
}

static task_outcome hand_back(const pool *home, int cause) {
    if (is_time_to_complain())
        log_message(LOG_WARNING, "pool %s cannot start a job just now (%s); jobs wait until it can", pool_name(home),
                    strerrordesc_np(cause ? cause : EAGAIN));
    return TASK_RETURNED;
}

static void drop_runner(worker *self) {
    if (self->runner)
        runner_link_close(self->runner);
    self->runner = NULL;
}

static worker *worker_of(void **local) {
    if (!*local)
        *local = memory_zeroed(sizeof(worker));
    return *local;
}

static bool ensure_runner(worker *self, const pool *home) {
    if (!self->runner)
        self->runner = runner_link_start(pool_name(home));
    return self->runner != NULL;
}

static void prepare(void *owner, void **local) {
    ensure_runner(worker_of(local), owner);
}

static void retire(void *owner, void *local) {
    (void)owner;
    worker *self = local;
    drop_runner(self);
    account_free(&self->user);
    free(self);
}

typedef enum {
    RUN_STARTED,
    RUN_LOST_RUNNER, /* before the job started */
    RUN_NO_RESOURCES,
    RUN_USER_AT_LIMIT, /* on processes */
} run_status;

static run_status judge_lost_runner(attempt *work, runner_link *runner) {
    const attempt_order *order = attempt_order_of(work);
    attempt_result *result = &attempt_ending_of(work)->result;
    journal *left = memory_zeroed(sizeof *left);
    bool is_damaged = runner_link_read_journal(runner_link_id(runner), left) != JOURNAL_INTACT || order->adopted_from;
    const journal_record *record = journal_find(left, order->job, order->number);
    recovery_action action =
        recovery_rule_decide(&(attempt_evidence){true, result_trace_of(record), false, is_damaged});
    if (action == RECOVERY_RECORD) {
        *result = result_from_record(record);
    } else if (action != RECOVERY_QUEUE_AGAIN) {
        log_message(LOG_WARNING, "the runner of job %lld died; the job is interrupted", (long long)order->job);
        orphans_kill(&(lost_attempt){order->job, order->number, runner_link_pid(runner), record}, 1);
        *result = result_without_record(JOB_INTERRUPTED, clock_wall_ms(), "its runner was killed");
        result->started_at = record ? record->started_at_ms : UNSET;
        result_salvage_output(result, &attempt_ending_of(work)->place, order->spec.output_limit);
    }
    free(left);
    return action == RECOVERY_QUEUE_AGAIN ? RUN_LOST_RUNNER : RUN_STARTED;
}

static run_status take_record(attempt *work, const journal_record *record) {
    const attempt_order *order = attempt_order_of(work);
    if (record->ending == ENDING_NOT_STARTED)
        return record->failed_step == STEP_EXEC ? RUN_USER_AT_LIMIT : RUN_NO_RESOURCES;
    attempt_ending_of(work)->result = result_from_record(record);
    if (order->cwd_is_optional && (record->flags & RECORD_RAN_ELSEWHERE))
        usage_log(order->uid, LOG_WARNING, "job %lld could not enter its %s, and ran in /", (long long)order->job,
                  order->has_own_identity ? "directory" : "HOME");
    if ((record->flags & RECORD_OUTPUT_LOST) && order->spec.output_limit)
        usage_log(order->uid, LOG_WARNING, "some of the output of job %lld could not be kept%s", (long long)order->job,
                  order->allowance_slot ? "; its user may be at maxBytesPerUser" : "");
    return RUN_STARTED;
}

typedef struct {
    attempt *work;
    job_log log;
} output_watch;

static void on_lengths(void *watch, const int64_t lengths[STREAM_COUNT]) {
    attempt_note_output(((output_watch *)watch)->work, lengths);
}

static void on_bytes(void *watch, int stream, const buffer *bytes) {
    job_log_add(&((output_watch *)watch)->log, stream, bytes);
}

/* After RUN_NO_RESOURCES, errno tells which. */
static run_status await_result(worker *self, attempt *work) {
    const attempt_order *order = attempt_order_of(work);
    attempt_ending *ending = attempt_ending_of(work);
    journal_record record;
    attempt_route_control(work, CONTROL_TO_JOB, runner_link_fd(self->runner), runner_link_id(self->runner));
    output_watch watch = {work, {.order = order}};
    bool answered = runner_link_await(self->runner, order->job, order->number, &record,
                                      &(output_listener){on_lengths, on_bytes, &watch});
    job_log_flush(&watch.log);
    attempt_route_control(work, CONTROL_NOWHERE, -1, 0);
    CRASH_POINT("result-received");
    run_status status = answered ? take_record(work, &record) : judge_lost_runner(work, self->runner);
    if (status == RUN_STARTED)
        ending->runner = self->runner;
    else
        runner_link_free_slot(self->runner, ending->place.slot);
    if (!answered || (record.flags & RECORD_RUNNER_LINGERS))
        drop_runner(self);
    errno = answered ? record.failed_errno : 0;
    return status;
}

/* Returns the signals that it has passed on. */
static signal_set send_request(worker *self, attempt *work, const account *user) {
    const attempt_order *order = attempt_order_of(work);
    size_t slot = runner_link_take_slot(self->runner);
    attempt_set_place(work, runner_link_place(runner_link_id(self->runner), slot, order->job, order->number));
    buffer variables = {0};
    orphans_add_marks(&variables, order->job, order->number, order->has_own_identity);
    char pool_variable[sizeof "JOBD_POOL=" + LONGEST_NAME];
    snprintf(pool_variable, sizeof pool_variable, "JOBD_POOL=%s", order->spec.pool.data);
    environment_set(&variables, pool_variable);
    grant_delivery_set_variables(&variables, order->granted.data,
                                 order->cluster_slot > 0 ? order->cluster_slot : SLOT_NUMBER(order->job_slot));
    output_path prefix = output_prefix(order->job, order->number);
    buffer message = {0};
    start_message_build(&(start_order){order->job, order->number, slot, prefix.text, &order->spec, &order->settings,
                                       user, &variables, order->merges_streams, order->cwd_is_optional,
                                       order->granted.data, order->job_slot, order->allowance_slot,
                                       order->pam_service.data, order->limits.data, *order->log_tag != 0},
                        &message);
    signal_set early_signals = attempt_take_signals(work);
    if (early_signals)
        wire_send(runner_link_fd(self->runner), MESSAGE_EARLY_SIGNALS, &early_signals, sizeof early_signals);
    /* If this fails the runner is gone, which waiting for it shows. */
    wire_send(runner_link_fd(self->runner), MESSAGE_START, message.data, message.size);
    CRASH_POINT("request-sent");
    buffer_free(&message);
    buffer_free(&variables);
    return early_signals;
}

/* By name, since the uid may have gone to another account. */
static account_status find_user(worker *self, const attempt_order *order, const account **user) {
    const char *name = order->spec.user.data;
    *user = account_is_owner(order->uid) ? account_of_owner() : &self->user;
    if (*user != &self->user)
        return ACCOUNT_FOUND;
    account_status status = ACCOUNT_FOUND;
    if (!self->user.name || strcmp(self->user.name, name) != 0 ||
        clock_steady_ms() - self->user_found_at >= ACCOUNT_LIFETIME_MS) {
        account_free(&self->user);
        self->user_found_at = clock_steady_ms();
        status = account_find_named(name, &self->user);
    }
    return status == ACCOUNT_FOUND && self->user.uid != (uid_t)order->uid ? ACCOUNT_UNKNOWN : status;
}

static task_outcome end_unstarted(attempt *work, job_state outcome, const char *reason) {
    attempt_ending_of(work)->result = result_without_record(outcome, clock_wall_ms(), reason);
    return TASK_COMPLETED;
}

static void route_to_hook(void *work, int fd) {
    attempt_route_control(work, fd < 0 ? CONTROL_NOWHERE : CONTROL_TO_HOOK, fd, 0);
}

static bool add_mailed_output(attempt_order *order) {
    size_t size = order->spec.input.size;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        if (!output_read_up_to(order->mailed[stream], LONGEST_MAILED_OUTPUT - (int64_t)(order->spec.input.size - size),
                               &order->spec.input)) {
            buffer_truncate(&order->spec.input, size);
            return false;
        }
    }
    free(order->mailed);
    order->mailed = NULL;
    return true;
}

static bool lacks_lease(const attempt_order *order) {
    return order->needs_lease && !lease_holds();
}

static task_outcome start_attempt(worker *self, attempt *work) {
    const attempt_order *order = attempt_order_of(work);
    if (!disk_has_room_for_output()) /* it had when the job was claimed */
        return hand_back(order->pool, ENOSPC);
    if (order->fault)
        return end_unstarted(work, JOB_FAILED, order->fault);
    if (order->mailed && !add_mailed_output(attempt_order_of(work)))
        return end_unstarted(work, JOB_FAILED, "the output that it is to mail cannot be read");
    const account *user;
    account_status found = find_user(self, order, &user);
    if (found == ACCOUNT_TRY_LATER && is_time_to_complain())
        log_message(LOG_WARNING, "job %lld waits, since its user cannot be looked up just now", (long long)order->job);
    if (found != ACCOUNT_FOUND)
        return found == ACCOUNT_TRY_LATER ? TASK_WITHDRAWN
                                          : end_unstarted(work, JOB_FAILED, "its user no longer exists");
    if (lacks_lease(order))
        return TASK_WITHDRAWN;
    problem why;
    hook_status before = order->before_hook ? hook_run(order->before_hook, route_to_hook, work, &why) : HOOK_SUCCEEDED;
    if (attempt_is_cancelled(work))
        return end_unstarted(work, JOB_CANCELLED, "");
    if (before != HOOK_SUCCEEDED)
        return before == HOOK_NOT_STARTED ? hand_back(order->pool, EAGAIN)
                                          : end_unstarted(work, JOB_FAILED, why.message);
    /* Twice, since a runner that was killed while it was idle shows only now. */
    run_status status = RUN_LOST_RUNNER;
    for (int tries = 0; tries < 2 && status == RUN_LOST_RUNNER && ensure_runner(self, order->pool); tries++) {
        if (lacks_lease(order)) /* the hook may have taken long */
            return TASK_WITHDRAWN;
        signal_set early_signals = send_request(self, work, user);
        job_log_start(order);
        if (executor_note_start())
            batches_watch_rests();
        status = await_result(self, work);
        if (status != RUN_STARTED)
            attempt_return_signals(work, early_signals);
    }
    return status == RUN_STARTED         ? TASK_COMPLETED
           : status == RUN_USER_AT_LIMIT ? TASK_WITHDRAWN
                                         : hand_back(order->pool, errno);
}

static task_outcome watch_adopted(attempt *work, runner_link *runner) {
    worker borrowed = {.runner = runner};
    runner_link_hold(runner);
    run_status status = await_result(&borrowed, work);
    drop_runner(&borrowed);
    if (status == RUN_STARTED)
        job_log_result(attempt_order_of(work), &attempt_ending_of(work)->result);
    return status == RUN_STARTED ? TASK_COMPLETED : TASK_WITHDRAWN;
}

/* TASK_WITHDRAWN postpones an attempt that the store thread has not withdrawn. */
static task_outcome run(void *owner, void *assigned, void **local) {
    worker *self = worker_of(local);
    attempt *work = assigned;
    const attempt_order *order = attempt_order_of(work);
    if (order->adopted_from)
        return watch_adopted(work, order->adopted_from);
    if (!ensure_runner(self, owner))
        return hand_back(owner, errno);
    if (!attempt_await_claim(work))
        return TASK_WITHDRAWN;
    task_outcome outcome = start_attempt(self, work);
    if (outcome == TASK_COMPLETED)
        job_log_result(order, &attempt_ending_of(work)->result);
    if (outcome == TASK_COMPLETED && order->runs_after_hook) {
        executor_release_grant();
        attempt_end_and_wait(work);
        hook_run_and_log(attempt_ending_of(work)->after_hook);
    }
    return outcome;
}

const executor_callbacks WORKER_CALLBACKS = {.assigned = attempts_on_assigned,
                                             .finished = attempts_on_finished,
                                             .prepare = prepare,
                                             .run = run,
                                             .retired = retire};
