/* Shares the running of @reboot lines with cron, where the daemon has taken its place. */
#pragma once

#include <stdbool.h>

/* Store thread, inside a transaction. False if cron has run this boot's lines; else cron is told, after the commit,
 * that they have been run. */
bool reboot_claim(void);
