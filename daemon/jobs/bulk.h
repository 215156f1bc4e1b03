/* Changes to sets of jobs. A small one is made at once; a large one is stored as an intent, and goes on in steps. See
 * steps.h for how a request waits for that. Store thread, inside a transaction. Sets are copied. */
#pragma once

#include "daemon/model/job.h"
#include "daemon/store/intent_rows.h"
#include "proto/base/id_set.h"

#include <jansson.h>

/* Does an action other than a cancel or a link to a job that was just loaded. If it fails, it has changed nothing. */
typedef bool job_changer(job_row *job, intent_action action, const json_t *details, problem *why);

/* Main thread, after store_open: takes on what the last daemon has left. */
void bulk_init(job_changer *changer);

/* Cancels those that are unfinished; none of them starts from now on. `stopped` may be NULL, and gets the jobs whose
 * attempts have to be stopped first. */
void bulk_cancel(const id_set *jobs, id_set *stopped);
/* The same, but a job whose attempt is under way is left alone. */
void bulk_cancel_unstarted(const id_set *jobs);

/* The jobs go in the order of their ids. Each refusal is appended to the array, with `id` and `error`. */
void bulk_change(const id_set *jobs, intent_action action, json_t *details, json_t *refusals);

/* For a job with many parents. It waits for them, and at least until its edges are all stored. */
void bulk_link(int64_t child, after_kind kind, const id_set *parents);
