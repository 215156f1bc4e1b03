#include "daemon/os/machine.h"

#include "daemon/os/cgroups.h"
#include "proto/base/units.h"

#include <sched.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

int64_t machine_cpus_in_affinity(void) {
    cpu_set_t cpus[8];
    return sched_getaffinity(0, sizeof cpus, cpus) == 0 ? CPU_COUNT_S(sizeof cpus, cpus) : 1;
}

static int64_t read_cpu_quota(const char *folder) {
    int64_t quota = cgroup_read_number(folder, "cpu.cfs_quota_us", "");
    int64_t period = cgroup_read_number(folder, "cpu.cfs_period_us", "");
    buffer both = {0};
    if (cgroup_read(folder, "cpu.max", &both)) {
        char *rest;
        quota = strtoll(both.data, &rest, 10);
        period = strtoll(rest, NULL, 10);
    }
    buffer_free(&both);
    return quota > 0 && period > 0 ? (quota + period - 1) / period : UNSET;
}

int64_t machine_cpus(void) {
    int64_t allowed = machine_cpus_in_affinity();
    int64_t quota = cgroup_least("cpu", read_cpu_quota);
    return MIN(allowed, quota);
}

static int64_t read_memory_limit(const char *folder) {
    return value_or(cgroup_read_number(folder, "memory.max", ""),
                    cgroup_read_number(folder, "memory.limit_in_bytes", ""));
}

int64_t machine_memory(void) {
    int64_t installed = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
    int64_t limit = cgroup_least("memory", read_memory_limit);
    return MIN(installed, limit);
}
