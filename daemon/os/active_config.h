/* The config that is in force. */
#pragma once

#include "conf/config_files.h"

/* Main thread, at the start; then any thread may read it. */
extern config_source active_config_source;

/* Store thread. Takes the config over, and returns the one before, for the caller to free. */
config *active_config_swap(config *replacement);
const config *active_config(void);

/* Any thread. The copy has no texts; the second function gives the gid of `socket_group`, or UNSET. */
daemon_settings active_config_settings(void);
int64_t active_config_socket_gid(void);

/* Any thread. A copy of the config's `sources`. */
json_t *active_config_sources(void);
/* Any thread. A new array. */
json_t *active_config_notifier_names(void);
