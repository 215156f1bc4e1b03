/* How much output each user's running jobs may keep between them. The table lies in memory that the daemon shares with
 * its runners, so it needs no message, and holds while no daemon runs. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* Slot 0 stands for no limit. */
enum { ALLOWANCE_SLOTS = 1 << 16 };

typedef struct {
    atomic_int_fast64_t allowed; /* the daemon sets it */
    atomic_int_fast64_t taken;   /* runners add to it, and the daemon takes off what it has stored */
} allowance;

/* Maps the table from its descriptor. NULL with errno set. */
allowance *allowance_map(int fd);
/* Returns how much of it was to be had. */
int64_t allowance_take(allowance *self, int64_t wanted);
