/* Stores what attempts do: their claims, their starts and their results. Store thread, inside a transaction. */
#pragma once

#include "daemon/attempts/attempt.h"

/* Changes how a kind of job is run, of which this layer knows nothing. */
typedef void order_adjuster(const job_row *job, attempt_order *order);

/* Main thread, before the first pool is made. The list ends with NULL. */
void attempt_records_init(order_adjuster *const *adjusters);

/* For an attempt that has no worker. Its afterExecute hook runs in the background. */
void attempt_records_add_result(job_row *job, attempt_result *result, const side_place *place);

/* The daemon is leaving, so no further attempt may start. */
void attempt_records_stop_claiming(void);

/* A scheduled job's lines go to the console of a daemon with --crontab. Else the tag is empty. */
void attempt_records_find_log_tag(const job_row *job, char tag[LONGEST_NAME + 1]);
