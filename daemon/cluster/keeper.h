/* The thread that does the whole cluster's chores: timers, schedules, lapsed leases and history. Every node has one,
 * and whichever comes first does each. */
#pragma once

/* Main thread, after notices_start. */
void keeper_start(void);
