/* The table that --crontab names: its last good text, and the daemon's environment, which its jobs get and which is
 * never stored. */
#pragma once

#include "daemon/jobs/attempt_records.h"

/* Its jobs have this variable, with the table's path. */
#define OWN_TABLE_VARIABLE "JOBD_CRONTAB"

/* Main thread, before the environment is changed. */
void own_table_keep_environment(void);

/* Main thread. False, after logging why, if the table cannot be read, has an error, or has a line that cannot fire. */
bool own_table_load(void);

/* Main thread. Has the schedules read again whenever the table changes. */
void own_table_watch(void);

/* Config thread. Reads it again; an error is logged, and leaves the text as it was. */
const buffer *own_table_read(void);

/* Any thread. */
bool own_table_has_job(const job_row *job, const job_spec *spec);
/* NULL if the daemon was started without it. */
const char *own_table_variable(const char *name);

order_adjuster own_table_adjust_order;
