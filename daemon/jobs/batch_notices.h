/* The one notice of a batch, once all its jobs have ended. It waits for the lowest of them that is unfinished, and so
 * looks at each job once. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "daemon/store/notice_rows.h"

/* Main thread, after store_open. */
void batch_notices_init(void);

/* A request has added jobs, from the id `first_job` on. With `has_more`, another follows. Unless the batch was still
 * running, that starts a new round, which does not keep the last one's targets. */
void batch_notices_note_jobs(batch_id batch, const notify_settings *given, int64_t first_job, bool has_more);

/* Takes `notify` and `notifyOn` from the object, where it has them. A batch that has ended tells at once. */
bool batch_notices_set(batch_id batch, const json_t *settings, bool has_more, bool is_for_owner, problem *why);

/* Adds its settings and its notices to the object. */
void batch_notices_report(json_t *object, batch_id batch);

/* Before a job leaves the history, so that it still counts. */
void batch_notices_note_removal(const job_row *job);

job_observer batch_notices_observe;
