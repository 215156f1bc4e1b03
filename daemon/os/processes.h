/* Finds a job's processes, for its runner or, once that has died, for the daemon. It follows the kernel's lists of
 * children, so the cost depends on the job and not on the machine. Any thread; the holder frees a set with
 * processes_free. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid;
    pid_t group;
    pid_t session;
    int64_t born_us; /* on CLOCK_BOOTTIME, rounded down to a clock tick */
    pid_t parent;
    int64_t cpu_us; /* with that of the children that it has waited for */
    int64_t rss_bytes;
    bool is_stopped;
    bool is_zombie;
    bool is_hidden; /* by `hidepid`: its birth counts as 0, and its children show only once they are orphans */
} process;

/* All zero is empty. */
typedef struct {
    process *items;
    size_t count;
    bool is_incomplete; /* for lack of descriptors or memory */
    void *pids;
} process_set;

/* Whether the kernel has those lists. */
bool processes_can_be_listed(void);

/* Passes over a process that is gone, or in the set already. Returns whether it was added. */
bool processes_add(process_set *self, pid_t pid);

/* Adds the children of this program's main thread, which inherits the orphans of a subreaper. */
void processes_add_children(process_set *self);

/* Adds everything below the processes in the set. */
void processes_add_descendants(process_set *self);

/* Everything below this program, which has one thread. */
process_set processes_below_self(void);

/* Every process that /proc shows. It is slow, so one look must serve many jobs. */
process_set processes_of_machine(void);

void processes_free(process_set *self);

/* The least `born_us` of a process that was made at or after the given time. */
int64_t processes_round_to_tick(int64_t boot_time_us);
