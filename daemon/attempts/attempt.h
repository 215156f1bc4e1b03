/* Attempts from before their claim until their result is stored: where workers and the store thread meet.
 *
 * Both move an attempt through the phases of model/attempt_life.h, under one lock, and wake its store operation. That
 * brings the database in line with whatever phase it finds, so a short job's start and end cost one write. An attempt
 * frees itself once it is stored and its worker has left it. */
#pragma once

#include "daemon/attempts/control.h"
#include "daemon/attempts/hooks.h"
#include "daemon/attempts/output.h"
#include "daemon/attempts/runner_link.h"
#include "daemon/model/attempt_life.h"
#include "daemon/pools/pool.h"
#include "daemon/store/store.h"
#include "proto/base/id_set.h"

typedef struct attempt attempt;

/* What to run. The store thread fills it in before the claim is stored; from then on the worker may read it. */
typedef struct {
    int64_t job;
    pool *pool;
    int64_t number;
    int64_t uid;
    job_spec spec;
    worker_settings settings;
    hook *before_hook;
    runner_link *adopted_from; /* for an attempt that an earlier daemon started */
    int64_t allowance_slot;
    buffer pam_service;
    buffer limits;                  /* needs that it is held to, without being granted them */
    output_query *mailed;           /* another job's streams, which its worker adds to its input */
    const char *fault;              /* why it fails without starting, or NULL */
    char log_tag[LONGEST_NAME + 1]; /* its schedule, if its lines go to the console */
    bool needs_session;             /* if PAM is on */
    int64_t cluster_slot;           /* its JOBD_SLOT in place of `job_slot`, or 0 */
    bool needs_lease;
    bool runs_after_hook;
    bool merges_streams;
    bool cwd_is_optional;  /* it runs in / if it cannot enter its directory */
    bool has_own_identity; /* its environment has the JOBD_ variables of the job that it stands for */

    /* These are set whenever a worker gets it. Only that worker may read them. */
    buffer granted; /* a text of needs.h */
    int64_t job_slot;
} attempt_order;

/* How it went. The worker fills it in before the attempt ends; from then on the store thread may use it. */
typedef struct {
    attempt_result result;
    runner_link *runner; /* with the journal slot that is freed once the result is stored */
    side_place place;
    hook *after_hook; /* from the store thread, if the worker waits to run it */
} attempt_ending;

attempt_order *attempt_order_of(attempt *self);
attempt_ending *attempt_ending_of(attempt *self);

typedef struct {
    attempt_phase phase;
    claim_state claim;
    bool is_latest; /* else the job's claim is a later attempt's */
    int64_t started_at;
    buffer granted;
} attempt_view;

/* Brings the database in line with the view, inside a transaction. STORE_FINISHED closes the attempt. */
typedef store_status attempt_recorder(attempt *self, const attempt_view *view);

/* Main thread, before the first pool is made. */
void attempts_init(attempt_recorder *record);

/* The executor's callbacks. */
void *attempts_on_assigned(void *owner, const assignment *given);
bool attempts_on_finished(void *owner, void *work, task_outcome outcome, bool busy);

/* For the attempt's worker. */

/* False if the attempt has been withdrawn. */
bool attempt_await_claim(attempt *self);
bool attempt_is_cancelled(attempt *self);

/* Where cancels and signals go from now on, and those that came before. */
void attempt_route_control(attempt *self, control_target target, int fd, int64_t runner_id);

/* Takes the signals that came before the start, or puts them back if the attempt did not start after all. */
signal_set attempt_take_signals(attempt *self);
void attempt_return_signals(attempt *self, signal_set signals);

void attempt_set_place(attempt *self, side_place place);
void attempt_note_output(attempt *self, const int64_t lengths[STREAM_COUNT]);

/* Ends the attempt while the worker stays busy, and waits until that is stored. */
void attempt_end_and_wait(attempt *self);

/* For the store thread. Those that name a job do nothing if it has no attempt. */

/* For store_after_commit: the attempt's claim_state is now this. */
void attempt_note_stored(void *subject, int64_t claim);

void attempts_claim_ahead(pool *home, const task *next, size_t count);

/* Gives up the pool's claims ahead that were made before this time on the steady clock. Returns how many are left. */
size_t attempts_expire_ahead(pool *home, int64_t made_before_us);

/* Drops the job's attempt unless it may have started, and leaves the queue alone. True if a worker had it. */
bool attempts_drop(int64_t job);

/* Takes the job out of the queue, or away from a worker that cannot have started it. False if it was in neither. */
bool attempts_withdraw(pool *home, task queued, const buffer *demand);
/* Puts the job back into its queue, if a worker has it and cannot have started it. */
void attempts_return_to_queue(int64_t job);

void attempts_cancel(int64_t job);
void attempts_signal(int64_t job, int number);
void attempts_freeze(int64_t job, bool is_frozen);
/* False only for a job that an older version's runner has. */
bool attempts_can_freeze(int64_t job);
/* Any thread: the runner that has the job, or 0. */
int64_t attempts_runner_of(int64_t job);

/* Where the runner keeps the job's short streams. Nothing else takes that place before the result is stored. */
side_place attempts_place_of(int64_t job);

/* The stream's length as last reported. The next report wakes the attempt's store operation. */
int64_t attempts_follow(int64_t job, int stream);

/* Adds the jobs that workers have. */
void attempts_list_assigned(id_set *out);

/* Gives a worker to an attempt that an earlier daemon started. It takes over one reference to the runner. */
void attempts_adopt(pool *home, const job_row *job, const char *log_tag, const journal_record *record,
                    const assignment *held, runner_link *runner, const side_place *place);
