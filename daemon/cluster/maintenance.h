/* The thread that does the whole cluster's maintenance: timers, schedules, lapsed leases and history. Every node has
 * one, and whichever comes first does each. */
#pragma once

/* Main thread, after notifications_start. */
void maintenance_start(void);
