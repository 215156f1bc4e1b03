/* What this node should claim: for which users, and how many jobs of each pool. Dispatcher thread only. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether a job of this user may run here. */
bool claim_budget_allows_user(const char *name);

/* A new array of those among these names that may, or of those that may not. */
json_t *claim_budget_filter_users(const json_t *names, bool are_allowed);

/* Not the built-in pools, which a daemon keeps from most of its users. */
bool claim_budget_is_shared(const char *pool);

/* A pool that queues first grows past its core size only when its own queue is full, which these jobs never make it. */
int64_t claim_budget_workers(const json_t *pool);

/* From the `pools` of the daemon's stats, a new object of what sql/claims.sql calls `wants`. */
json_t *claim_budget_by_pool(json_t *pools);
void claim_budget_add_notices(json_t *wants);

/* Whether each pool that has claims still has most of those that it keeps ahead, so that results can gather. */
bool claim_budget_has_enough_ahead(json_t *pools);

void claim_budget_note_duration(const char *pool, int64_t milliseconds);

/* The daemon did not start a claim in time, or refused it. */
void claim_budget_note_release(const char *pool, bool was_refused);
