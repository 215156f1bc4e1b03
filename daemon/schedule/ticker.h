/* Fires the schedules that are due, and sleeps until the next. A firing and its schedule's advance are one transaction,
 * so no crash fires a due time twice. Store thread, inside a transaction. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Main thread, at the start, once the schedules have been read. `claim_boot` is asked once in each boot of the machine
 * whether the @reboot schedules are this daemon's to run. */
void ticker_init(bool (*claim_boot)(void));

/* The wall clock has jumped by this much. */
void ticker_follow_clock(int64_t step);
