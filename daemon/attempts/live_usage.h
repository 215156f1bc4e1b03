/* What a running job uses now, as /proc shows it. It blocks. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* A new object with pid, cpuSeconds and rssBytes; an empty one if the attempt has no process. */
json_t *live_usage_describe(int64_t runner_id, int64_t job, int64_t attempt);
