/* Mails the output of a crontab's job when it ends, by cron's rules. The mail is a notice. */
#pragma once

#include "daemon/jobs/lifecycle.h"

job_observer mail_observe;
