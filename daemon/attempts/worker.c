#include "daemon/attempts/worker.h"

#include "daemon/attempts/attempt.h"
#include "daemon/attempts/orphans.h"
#include "daemon/attempts/output.h"
#include "daemon/attempts/results.h"
#include "daemon/attempts/start_message.h"
#include "daemon/os/crash_point.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/store/disk.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"

#include <errno.h>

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
        log_message(LOG_WARNING, "pool %s cannot start a job just now (%s); jobs wait until it can", home->name,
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
        self->runner = runner_link_start(home->name);
    return self->runner != NULL;
}

void worker_prepare(void *owner, void **local) {
    ensure_runner(worker_of(local), owner);
}

void worker_retire(void *owner, void *local) {
    (void)owner;
    worker *self = local;
    drop_runner(self);
    account_free(&self->user);
    free(self);
}

void worker_salvage_output(attempt_result *result, int64_t job, int64_t attempt, int64_t output_limit) {
    int64_t sizes[STREAM_COUNT] = {output_file_size(job, attempt, 0), output_file_size(job, attempt, 1)};
    verdict_salvage_output(result, sizes, output_limit);
}

/* False if the journal proves that the attempt never started. */
static bool judge_lost_runner(attempt *work, runner_link *runner) {
    journal *left = memory_zeroed(sizeof *left);
    bool is_damaged = runner_link_read_journal(runner_link_id(runner), left) != JOURNAL_INTACT || work->is_adopted;
    const journal_record *record = journal_find(left, work->job, work->number);
    attempt_verdict verdict = verdict_decide(&(attempt_evidence){true, record, false, is_damaged});
    if (verdict == VERDICT_RECORD) {
        work->result = result_from_record(record);
    } else if (verdict != VERDICT_QUEUE_AGAIN) {
        log_message(LOG_WARNING, "the runner of job %lld died; the job is interrupted", (long long)work->job);
        orphans_kill(&(lost_attempt){work->job, work->number, runner_link_pid(runner), record}, 1);
        work->result = result_without_record(JOB_INTERRUPTED, clock_wall_ms(), "its runner was killed");
        work->result.started_at = record ? record->started_at_ms : UNSET;
        worker_salvage_output(&work->result, work->job, work->number, work->spec.output_limit);
    }
    free(left);
    return verdict != VERDICT_QUEUE_AGAIN;
}

static void on_output(void *work, const int64_t lengths[STREAM_COUNT]) {
    attempt_note_output(work, lengths);
}

/* False if the attempt did not start; errno then tells why, and is 0 if the runner was gone. */
static bool see_through(worker *self, attempt *work) {
    journal_record record;
    attempt_route_control(work, runner_link_fd(self->runner), false);
    bool answered = runner_link_await(self->runner, work->job, work->number, &record, on_output, work);
    attempt_route_control(work, -1, false);
    CRASH_POINT("result-received");
    bool started = answered ? record.ending != ENDING_NOT_STARTED : judge_lost_runner(work, self->runner);
    if (answered && started)
        work->result = result_from_record(&record);
    if (answered && work->is_crontab_line && (record.flags & RECORD_RAN_ELSEWHERE))
        log_message(LOG_WARNING, "job %lld could not enter its HOME, and ran in /", (long long)work->job);
    if (answered && (record.flags & RECORD_OUTPUT_LOST) && work->spec.output_limit)
        log_message(LOG_WARNING, "some of the output of job %lld could not be kept", (long long)work->job);
    if (started)
        work->runner = self->runner;
    else
        runner_link_free_slot(self->runner, work->slot);
    if (!answered || (record.flags & RECORD_RUNNER_LINGERS))
        drop_runner(self);
    work->is_postponed = answered && !started && record.failed_step == STEP_EXEC;
    errno = answered ? record.failed_errno : 0;
    return started;
}

/* Returns the signals that it has passed on. */
static signal_set send_request(worker *self, attempt *work, const account *user) {
    work->slot = runner_link_take_slot(self->runner);
    buffer variables = {0};
    orphans_add_marks(&variables, work->job, work->number, environment_get(&work->spec.env, "JOBD_NODE") != NULL);
    char pool_variable[sizeof "JOBD_POOL=" + LONGEST_NAME];
    snprintf(pool_variable, sizeof pool_variable, "JOBD_POOL=%s", work->pool->name);
    environment_set(&variables, pool_variable);
    output_path prefix = output_prefix(work->job, work->number);
    buffer message = {0};
    start_message_build(&(start_order){work->job, work->number, work->slot, prefix.text, &work->spec, &work->settings,
                                       user, &variables, work->is_crontab_line},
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

static account_status find_user(worker *self, uid_t uid, const account **user) {
    *user = uid == account_of_owner()->uid ? account_of_owner() : &self->user;
    if (*user != &self->user ||
        (self->user.name && self->user.uid == uid && clock_steady_ms() - self->user_found_at < ACCOUNT_LIFETIME_MS))
        return ACCOUNT_FOUND;
    account_free(&self->user);
    self->user_found_at = clock_steady_ms();
    return account_find(uid, &self->user);
}

static task_outcome end_unstarted(attempt *work, job_state outcome, const char *reason) {
    work->result = result_without_record(outcome, clock_wall_ms(), reason);
    return TASK_COMPLETED;
}

static void route_to_hook(void *work, int fd) {
    attempt_route_control(work, fd, true);
}

static task_outcome start_attempt(worker *self, attempt *work) {
    if (disk_is_full()) /* it was not when the job was claimed */
        return hand_back(work->pool, ENOSPC);
    const account *user;
    account_status found = find_user(self, (uid_t)work->uid, &user);
    work->is_postponed = found == ACCOUNT_TRY_LATER;
    if (work->is_postponed && is_time_to_complain())
        log_message(LOG_WARNING, "job %lld waits, since its user cannot be looked up just now", (long long)work->job);
    if (found != ACCOUNT_FOUND)
        return work->is_postponed ? TASK_WITHDRAWN : end_unstarted(work, JOB_FAILED, "its user no longer exists");
    problem why;
    hook_status before = work->before_hook ? hook_run(work->before_hook, route_to_hook, work, &why) : HOOK_SUCCEEDED;
    if (attempt_is_cancelled(work))
        return end_unstarted(work, JOB_CANCELLED, "");
    if (before != HOOK_SUCCEEDED)
        return before == HOOK_NOT_STARTED ? hand_back(work->pool, EAGAIN)
                                          : end_unstarted(work, JOB_FAILED, why.message);
    /* Twice, since a runner that was killed while it was idle shows only now. */
    for (int tries = 0; tries < 2; tries++) {
        if (!ensure_runner(self, work->pool))
            break;
        signal_set early_signals = send_request(self, work, user);
        if (see_through(self, work))
            return TASK_COMPLETED;
        attempt_return_signals(work, early_signals);
        if (errno)
            break;
    }
    return work->is_postponed ? TASK_WITHDRAWN : hand_back(work->pool, errno);
}

static task_outcome watch_adopted(attempt *work) {
    worker borrowed = {.runner = work->runner};
    work->runner = NULL;
    runner_link_hold(borrowed.runner);
    bool started = see_through(&borrowed, work);
    drop_runner(&borrowed);
    work->is_postponed = !started;
    return started ? TASK_COMPLETED : TASK_WITHDRAWN;
}

task_outcome worker_run(void *owner, void *assigned, void **local) {
    worker *self = worker_of(local);
    attempt *work = assigned;
    if (work->is_adopted)
        return watch_adopted(work);
    if (!ensure_runner(self, owner))
        return hand_back(owner, errno);
    if (!attempt_await_claim(work))
        return TASK_WITHDRAWN;
    task_outcome outcome = start_attempt(self, work);
    if (outcome == TASK_COMPLETED && work->runs_after_hook)
        hook_run_and_log(attempt_end_early(work));
    return outcome;
}
