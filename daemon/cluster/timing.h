/* When the cluster's schedules are due. Any thread. A `schedule` is from describe_timetable, and its `now` is the
 * database's. A cron expression without a zone is in UTC, since nodes may differ. */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>

/* New objects. For a new schedule: its `dueAt` and `jitter`, or NULL if a cluster cannot have it. */
json_t *timing_of_new(const json_t *schedule, problem *why);

/* The `dueAt` after a pause. */
json_t *timing_after_pause(const json_t *schedule);

/* The argument of `fire`. */
json_t *timing_plan_firing(const json_t *schedule);

/* False if this node lacks the zone of a rule or a reported schedule. It must then work out none of its times. */
bool timing_check_zone(const json_t *fields, problem *why);
