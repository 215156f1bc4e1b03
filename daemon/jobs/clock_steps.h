/* Notices when the wall clock is set, so that what waits for a duration can move with it. It compares that clock with
 * the time since boot, which goes on during a suspend, before anything else in each transaction. */
#pragma once

#include <stdint.h>

/* Main thread, before the first transaction. `on_step` is called on the store thread, inside a transaction, with how
 * far the clock has jumped while this daemon ran. */
void clock_steps_init(void (*on_step)(int64_t step));
