/* Reads jobd.conf and the files beside it, and checks them against this machine. It may block on files and on the user
 * database; one thread at a time. */
#pragma once

#include "conf/config.h"

typedef struct {
    const char *path; /* may be NULL */
    bool is_required;
    const char *defaults_folder; /* or NULL; the [daemon] and [cron] settings of its files apply where there are none */
    bool has_own_crontab;
    bool is_state_temporary; /* so its history is short, since that may lie in memory */
} config_source;

/* Reads the file, and then those that end in .conf in the folder PATH.d, by their names. It refuses what this build
 * cannot do. */
config *config_load(const config_source *from, problem *why);

/* Whether this machine has the schedules' users and zones, and any path that looks like a slip. A daemon starts without
 * them, since they may have gone after the file was written. */
bool config_check_on_machine(const config *self, problem *why);
