/* What the agent asks of its daemon: to run claims, and to stop them. Dispatcher thread only. A function that returns
 * false has lost the daemon, and is safe to repeat. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* The claims that have an order. The lease must hold. */
bool hand_over_claims(void);

/* Cancels, pauses and signals, and the withdrawal of claims that have not started in time. */
bool hand_over_controls(void);

/* When a withdrawal or a look will be due, on the steady clock. */
int64_t hand_over_next_time(void);
