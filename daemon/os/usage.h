/* What each user takes of the running daemon. What they have stored is in store/users.h. Any thread. A user is named by
 * an id or a uid, and has one account under both. */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>

/* Amounts that are taken and given back. Memory is that of requests, replies and hooks that wait. */
typedef enum { USAGE_CONNECTIONS, USAGE_MEMORY, USAGE_AMOUNT_COUNT } usage_amount;

/* Returns the new amount. */
int64_t usage_add(int64_t user, usage_amount kind, int64_t change);

/* Whether the user's memory, less `exempt`, is within so many halves of maxMemoryPerUser. The owner's always is. */
bool usage_has_memory(int64_t user, int64_t exempt, int halves, problem *why);

/* Amounts that are spent, and come back with time. Up to a burst may be spent at once. */
typedef enum { USAGE_FIRING_MICROSECONDS, USAGE_LOG_LINES, USAGE_RATE_COUNT } usage_rate;

/* Returns the milliseconds until the user is out of debt, or 0. */
int64_t usage_spend(int64_t user, usage_rate kind, int64_t amount);

/* For a line that this user can cause without end. It is left out while they have caused too many, and the next that
 * is not says how many were. */
void usage_log(int64_t user, int priority, const char *format, ...) __attribute__((format(printf, 3, 4)));
