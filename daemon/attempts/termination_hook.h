/* Runs a pool's onTerminated hook between TIDYING and TERMINATED. */
#pragma once

/* Main thread, before the first pool is made. */
void termination_hook_init(void);
