/* What the daemon asks of systemd and tells it. In a build without libsystemd, that is nothing. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Main thread, first of all: the socket that systemd has passed, or -1. Anything but one Unix socket ends the daemon.
 */
int systemd_take_socket(void);

/* 0 if there is no watchdog. */
int64_t systemd_watchdog_period_us(void);

void systemd_notify(const char *state);