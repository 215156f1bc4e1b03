/* Takes over from the last daemon: adopts its running jobs, settles its other claims, and fills the queues. */
#pragma once

#include <stdint.h>

/* Main thread, between store_open and store_start. On a full disk, what it could not store follows when there is room.
 */
void recovery_run(void);

/* For repair_accept_loss. */
int64_t recovery_doubt_jobs(int64_t highest_id);
