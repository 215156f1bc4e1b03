/* Stops and continues every process below the runner, which are all its job's. The runner has one thread. */
#pragma once

void freezer_stop_all(void);
void freezer_continue_all(void);
