/* Admits new jobs. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/backlog.h"
#include "proto/base/id_set.h"
#include "proto/batch_settings.h"
#include "proto/job_spec.h"

typedef enum {
    OUTCOME_ACCEPTED,
    OUTCOME_DUPLICATE,
    OUTCOME_DISCARDED,
    OUTCOME_CALLER_RUNS,
    OUTCOME_REFUSED,
} submit_outcome;

typedef struct {
    job_spec spec;  /* only what differs from the defaults */
    job_spec whole; /* from job_spec_with_defaults */
    int64_t uid;
    /* Filled in. */
    submit_outcome outcome;
    int64_t id;
    problem *refusal;
} submitted_job;

/* One request's jobs. Its owner fills it in, and frees it with submission_free. */
typedef struct {
    job_spec defaults; /* `user` is set, here or in the job, and is the name of the job's `uid` */
    submitted_job *jobs;
    size_t count;
    job_reader reader;
    buffer batch;
    const batch_settings *batch_changes; /* may be NULL */
    bool is_batch;
    bool is_uniform; /* no job names a pool, needs, `notify` or `after` of its own, so checking the first checks all */
    bool feeds;      /* jobs that find the pool full wait for room, unless the policy is to discard */
    int64_t origin;
    int64_t submitter;
    int64_t memory; /* what the submitter is charged for the request itself */
    int64_t caller; /* the job that submits them, or UNSET */
    /* Filled in. */
    id_set displaced; /* the queued jobs that discardOldest dropped for these */
    blocked_submit blocked;
    batch_settings batch_settings; /* as they are now */
    buffer warning;
} submission;

typedef enum { SUBMISSION_DONE, SUBMISSION_BLOCKED, SUBMISSION_FAILED } submission_status;

/* Whether every pool and job that the request names exists. */
bool submit_check(submission *request, problem *why);

/* Only SUBMISSION_DONE changes anything. SUBMISSION_BLOCKED has `op` woken when there may be room; the owner then
 * calls this again, and backlog_unblock when it is done. */
submission_status submit_jobs(submission *request, store_op *op, problem *why);

/* Whether the notifiers among these targets exist, and may be named. */
bool submit_check_notifiers(const notify_settings *notify, bool is_for_owner, problem *why);

/* Stores a notice, which nothing refuses, and returns its id. Never within submit_jobs, whose ids are consecutive. */
int64_t submit_notice(const job_spec *spec, int64_t uid);

/* Any thread. */
void submission_free(submission *self);
