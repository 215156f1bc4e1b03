/* What the machine has to share: what the daemon may use of it, its GPUs, and what the config sets over those. The
 * executors' scheduler is kept in line with it. Any thread, unless said otherwise. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"

#include <stdint.h>

/* Appends each GPU as by needs_add_device. It may block for long. */
typedef bool gpu_lister(buffer *devices, problem *why);

/* Main thread, before the first pool is made. */
void resources_init(gpu_lister *list);

/* Store thread. Follows the active config, and is undone with its transaction. */
void resources_apply_config(void);
/* Appends the whole, as a text of needs.h. */
void resources_copy(buffer *out);
/* The size of a pool that sets none, under a config with these resources. */
int64_t resources_preset_size(const buffer *in_config);

/* The GPUs are looked for when they first matter. The first says that these needs do matter, and returns whether they
 * have to wait for the answer. The second waits for that, but not for long. */
bool resources_expect(const char *needs);
void resources_await_gpus(void);
/* For a caller that asks all the time and never waits: after a failure they are looked for again only now and then.
 * Returns whether the first answer, good or bad, is still to come. */
bool resources_watch_gpus(void);
/* Appends why no GPU is known, if there is more to say than that. Returns whether the answer is still to come. */
bool resources_explain_gpus(buffer *out);

/* Whether the machine could ever grant these needs. GPUs that are still being looked for count as there. */
bool resources_check(const char *needs, problem *why);
/* The same for a job's own needs, and for those laid over its pool's. */
bool resources_check_for_pool(const char *pool_name, const buffer *of_pool, const buffer *own, problem *why);
