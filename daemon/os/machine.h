/* How much of the machine the daemon may use, by its affinity and its cgroups. Any thread. */
#pragma once

#include <stdint.h>

int64_t machine_cpus_in_affinity(void);
/* A quota is rounded up to whole CPUs. */
int64_t machine_cpus(void);
int64_t machine_memory(void);
