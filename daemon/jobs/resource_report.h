/* The machine's resources and their use, as clients see them. Store thread only. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* A new object, with each resource's total and use. */
json_t *resource_report_amounts(void);
/* The reply to `resources`. It lists only this user's jobs, or everyone's for UNSET. */
json_t *resource_report_whole(int64_t viewer);
/* Any thread. The `resources` and `containment` of the reply to `lease`. It has the GPUs looked for. */
json_t *resource_report_for_agent(void);
