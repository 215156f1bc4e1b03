/* Tells each layer how to reach those above it. */
#pragma once

/* Main thread, after store_open and loop_init, and before the first pool is made. */
void wiring_connect_layers(void);
