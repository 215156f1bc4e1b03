/* The daemon's handlers for the ops of proto/ops.h. Each ops_*.c file has the table of its own, which ends with a row
 * without a name. */
#pragma once

#include "daemon/server/call.h"

extern const op_handler SUBMIT_HANDLERS[];
extern const op_handler JOB_HANDLERS[];
extern const op_handler BATCH_HANDLERS[];
extern const op_handler NOTIFY_HANDLERS[];
extern const op_handler CONTROL_HANDLERS[];
extern const op_handler QUEUE_HANDLERS[];
extern const op_handler LOG_HANDLERS[];
extern const op_handler CLEAN_HANDLERS[];
extern const op_handler POOL_HANDLERS[];
extern const op_handler SCHEDULE_HANDLERS[];
extern const op_handler CRONTAB_HANDLERS[];
extern const op_handler DAEMON_HANDLERS[];
extern const op_handler LEASE_HANDLERS[];

/* What a reply with one job may take. */
#define JOB_REPLY_SIZE (128 * KIB)

/* A step for call_prepare_in. */
void op_await_gpus(call *self);

/* For an op that brings one job: `state` becomes its submission. */
bool op_submit_parse(call *self, const json_t *job);
void op_submit_release(call *self);

/* Reads the filters, and searches if an index will not do. With `for_own`, they cover the client's own jobs unless they
 * say otherwise. It may stop at `enough` of the newest. False if the call has failed or must go on later: the op then
 * returns op_unfinished. */
bool op_read_filter(call *self, bool for_own, int64_t enough, job_filter *filter);
/* The same for an op that takes filters in place of `ids`. That set then has the jobs. */
bool op_find_named_jobs(call *self);
call_status op_unfinished(const call *self);

/* Answers an op that has `limit`. `find` fills in up to `limit` ids, and returns how many. */
typedef size_t job_finder(const call *self, const job_filter *filter, int64_t *ids, size_t limit);
typedef json_t *job_reporter(const job_row *job, size_t index);
call_status op_reply_with_jobs(call *self, const job_filter *filter, job_finder *find, job_reporter *report,
                               json_t *more_fields);

/* These answer with the job that `id` names, and with the counts of those that `ids` names. */
call_status op_reply_with_job(call *self);
call_status op_tally(call *self);
/* Fails unless all named jobs are there, and the client's to see. On success the caller frees the tally. */
bool op_tally_named_jobs(call *self, job_tally *tally);

/* Logs it if the client has acted on a job of another user among these. */
void op_audit_jobs(const call *self, const char *deed, const id_set *jobs);
