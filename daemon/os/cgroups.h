/* The files of control groups, and the limits that they put on this program. Any thread. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

#define CGROUP_ROOT "/sys/fs/cgroup"

/* Both are false with errno set. The first appends. */
bool cgroup_read(const char *folder, const char *name, buffer *text);
bool cgroup_write(const char *folder, const char *name, const char *text);
/* The number that starts the file, or that follows `key` at the start of a line; UNSET if there is none. */
int64_t cgroup_read_number(const char *folder, const char *name, const char *key);

/* The folder of this program's cgroup in version 2, for the caller to free; NULL if it has none. */
char *cgroup_own_folder(void);

/* The least that `measure` gives for this program's cgroups with this controller, in either version, and for those
 * above them. UNBOUNDED if it gives only UNSET. */
int64_t cgroup_least(const char *controller, int64_t (*measure)(const char *folder));
