/* Turns a crontab's entry into the schedule that behaves as it does under cron. Any thread. */
#pragma once

#include "daemon/jobs/attempt_records.h"
#include "daemon/os/accounts.h"

#include <jansson.h>

/* A new definition. `machine_variables` lie under all others but the built-in PATH, and the fields in `defaults` under
 * the line's options. For the table of --crontab there are no such variables, and they are NULL. */
json_t *crontab_job_define(const json_t *entry, const account *user, json_t *machine_variables, json_t *defaults);

order_adjuster crontab_job_adjust_order;
