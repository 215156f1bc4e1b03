/* Reads jobd.conf and the files beside it, and checks them against this machine. It may block on files and on the user
 * database; one thread at a time. */
#pragma once

#include "conf/config.h"

/* Reads the file, and then those that end in .conf in the folder PATH.d, by their names. A file that is not `required`
 * may be missing, and its path NULL. `defaults_folder` may be NULL; the [daemon] and [cron] settings of its files apply
 * where these have none. */
config *config_load(const char *path, bool required, const char *defaults_folder, problem *why);

/* Whether this machine has the schedules' users and zones, and any path that looks like a slip. A daemon starts without
 * them, since they may have gone after the file was written. */
bool config_check_on_machine(const config *self, problem *why);
