#include "daemon/runner/job_cgroup.h"

#include "daemon/os/cgroups.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

static bool set_limit(const char *folder, const char *name, int64_t value) {
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, value);
    return !value || cgroup_write(folder, name, digits);
}

/* Swap would let it pass its limit. A kernel without swap lacks that file. */
static bool limit_memory(const char *folder, int64_t bytes) {
    return !bytes || (set_limit(folder, "memory.max", bytes) && cgroup_write(folder, "memory.oom.group", "1") &&
                      (cgroup_write(folder, "memory.swap.max", "0") || errno == ENOENT));
}

int job_cgroup_create(const launch_plan *plan) {
    const char *folder = plan->cgroup;
    job_cgroup_remove(plan); /* a daemon with another state may have left one of this name */
    if (!*folder)
        return -ENOENT;
    if (mkdir(folder, 0755) < 0 || !limit_memory(folder, plan->extras.memory_limit) ||
        !set_limit(folder, "cpu.weight", plan->extras.cpu_weight) ||
        !set_limit(folder, "pids.max", plan->extras.process_limit))
        return -errno;
    char *path = memory_format("%s/cgroup.procs", folder);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    free(path);
    return fd < 0 ? -errno : fd;
}

void job_cgroup_kill(const launch_plan *plan) {
    if (*plan->cgroup)
        cgroup_write(plan->cgroup, "cgroup.kill", "1");
}

void job_cgroup_describe(const launch_plan *plan, journal_record *record) {
    if (!*plan->cgroup || cgroup_read_number(plan->cgroup, "memory.events", "oom_kill ") <= 0)
        return;
    int64_t peak = cgroup_read_number(plan->cgroup, "memory.peak", "");
    record->flags |= RECORD_OUT_OF_MEMORY;
    record->max_rss_bytes = MAX(record->max_rss_bytes, peak);
}

void job_cgroup_remove(const launch_plan *plan) {
    if (*plan->cgroup)
        rmdir(plan->cgroup);
}
