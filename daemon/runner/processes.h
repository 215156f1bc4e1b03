/* The machine's processes, from /proc. Any thread; the caller frees the table's array. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

typedef struct {
    pid_t pid;
    pid_t parent;
    pid_t group;
    pid_t session;
    int64_t born_us; /* on CLOCK_BOOTTIME, rounded down to a clock tick */
    bool is_zombie;
    bool marked; /* for the caller */
} process;

typedef struct {
    process *items; /* by pid */
    size_t count;
} process_table;

/* False if the table is not whole, for lack of descriptors or memory. */
bool processes_scan(process_table *table);
process *processes_find(const process_table *table, pid_t pid);

/* Marks everything below a marked process. */
void processes_mark_descendants(process_table *table);

/* The least `born_us` of a process that was made at or after the given time. */
int64_t processes_round_to_tick(int64_t boot_time_us);
