/* Lines of a crontab that are valid, but evidently do not mean what they were written for. Pure functions; each returns
 * NULL, or the warning. */
#pragma once

#include <stdbool.h>

/* `written` is the value before its quotes were removed. */
const char *crontab_slip_in_setting(const char *name, const char *value, const char *written);

/* `user` is NULL in a user's table. `input` is what follows the first unescaped %, or NULL. */
const char *crontab_slip_in_job(const char *user, const char *command, const char *input, const char *shell);
