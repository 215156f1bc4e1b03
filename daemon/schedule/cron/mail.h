/* Mails the output of a crontab's job, by cron's rules. The mail is sent in the background, as the job's user. */
#pragma once

#include "daemon/store/schedule_rows.h"

/* Store thread, inside the transaction that ends the job. Nothing is sent for other jobs, or without output. */
void mail_send_after_commit(const job_row *job, const firing_row *firing);
