/* Mails the output of a crontab's job when it ends, by cron's rules. The mail is sent in the background, as the job's
 * user. */
#pragma once

#include "daemon/jobs/lifecycle.h"

job_observer mail_observe;
