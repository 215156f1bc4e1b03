/* Attempts between their claim and their stored result: where workers and the store thread meet.
 *
 * Workers move an attempt through its phases under one lock, and wake its store operation. That brings the database in
 * line with whatever phase it finds, so a short job's start and end cost one write. No attempt starts before its claim
 * is on disk. */
#pragma once

#include "daemon/attempts/hooks.h"
#include "daemon/attempts/runner_link.h"
#include "daemon/pools/pools.h"
#include "proto/base/id_set.h"

#include <pthread.h>

typedef enum {
    PHASE_AHEAD,    /* its job is in the queue, and due to start soon */
    PHASE_ASSIGNED, /* a worker has it */
    PHASE_ENDED,    /* it has a result, which is to be stored */
    PHASE_RELEASED, /* its claim is to be given up; a worker may still take it */
    PHASE_DROPPED,  /* the same, for good */
} attempt_phase;

typedef struct attempt {
    int64_t job;
    pool *pool;

    /* Set by the store thread before the claim is granted; then the worker may read them. */
    int64_t number;
    int64_t uid;
    job_spec spec;
    worker_settings settings;
    hook *before_hook;
    bool runs_after_hook;
    bool is_crontab_line;
    bool is_adopted;

    /* Set by the worker before the attempt ends; then the store thread may read them. */
    attempt_result result;
    runner_link *runner; /* with the journal slot that is freed once the result is stored */
    size_t slot;
    bool is_postponed; /* it cannot start just now, for a reason that other jobs do not share */

    /* The rest belongs to attempts.c. */
    attempt_phase phase;
    store_op op;
    pthread_cond_t changed;
    int references;
    bool is_granted;
    bool inherits_claim; /* from an attempt that never started */
    bool is_shown_running;
    bool is_recorded;
    bool is_superseded;
    bool is_followed;
    bool is_cancelled;
    signal_set pending_signals;
    int control_fd;
    bool control_is_hook;
    int64_t claimed_at_us;
    int64_t began_at_us;
    int64_t started_at;
    int64_t output_length[STREAM_COUNT];
    hook *after_hook;
    TAILQ_ENTRY(attempt) ahead_link;
} attempt;

/* The executor's callbacks. */
void *attempts_on_assigned(void *owner, task given);
bool attempts_on_finished(void *owner, void *work, task_outcome outcome, bool busy);

/* For the attempt's worker. */

/* False if the attempt has been withdrawn. */
bool attempt_await_claim(attempt *self);
bool attempt_is_cancelled(attempt *self);

/* Where cancels and signals go from now on, and those that came before; -1 for nowhere. A hook gets no signals. */
void attempt_route_control(attempt *self, int fd, bool is_hook);

/* Takes the signals that came before the start, or puts them back if the attempt did not start after all. */
signal_set attempt_take_signals(attempt *self);
void attempt_return_signals(attempt *self, signal_set signals);

void attempt_note_output(attempt *self, const int64_t lengths[STREAM_COUNT]);

/* Ends the attempt while the worker stays busy, and waits until that is stored. Returns the afterExecute hook, if any.
 */
hook *attempt_end_early(attempt *self);

/* For the store thread. Those that name a job do nothing if it has no attempt. */

void attempts_claim_ahead(pool *home, const task *next, size_t count);

/* Gives up the pool's claims ahead that were made before this time on the steady clock. Returns how many are left. */
size_t attempts_release_ahead(pool *home, int64_t made_before_us);

/* Takes the job out of the queue, or away from a worker that cannot have started it. False if it was in neither. */
bool attempts_withdraw(pool *home, task queued);

/* For a job that the executor has dropped from its queue by itself. */
void attempts_forget_dropped(int64_t job);

void attempts_cancel(int64_t job);
void attempts_signal(int64_t job, int number);

/* The stream's length as last reported. From now on, growth wakes the job's watches. */
int64_t attempts_follow(int64_t job, int stream);

void attempts_list_claimed(id_set *out);
void attempts_stop_claiming(void);

/* Gives a worker to an attempt that an earlier daemon started. It takes over one reference to the runner. */
void attempts_adopt(const job_row *job, const journal_record *record, runner_link *runner);

/* Stores an attempt's result. Its afterExecute hook runs in the background. */
void attempts_record_result(job_row *job, int64_t number, const attempt_result *result);
