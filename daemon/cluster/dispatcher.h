/* The thread that moves jobs from the shared queue to this node's daemon, and their results back. It renews the lease
 * only while the daemon answers. */
#pragma once

/* Main thread, after notifications_start. */
void dispatcher_start(void);
