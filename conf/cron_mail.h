/* Which of a crontab's settings for mail are safe to hand to sendmail. Pure functions. */
#pragma once

#include <stdbool.h>

/* NULL if the setting is none of those for mail, or is fine; else what is wrong, and what follows. */
const char *cron_mail_find_fault(const char *name, const char *value);
