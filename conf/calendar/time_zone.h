/* Time zones, through glibc's. It changes the process's own zone, so one thread only: in the daemon, the store's.
 * A zone is an IANA name, or NULL for the one that the process was started in. */
#pragma once

#include "proto/base/problem.h"
#include "proto/base/units.h"

/* Before any thread starts. */
void time_zone_init(void);

/* Any thread. glibc would take an unknown name for UTC. */
bool time_zone_check(const char *zone, problem *why);

/* Any thread. For a zone that was known once, or the process's own. */
bool time_zone_is_installed(const char *zone, problem *why);

/* glibc remembers that it has not found a zone. */
void time_zone_forget(void);

/* Seconds east of UTC at this moment. */
int64_t time_zone_offset(const char *zone, int64_t seconds);

/* RFC 3339, with the zone's offset. */
units_text time_zone_format(const char *zone, int64_t seconds);
