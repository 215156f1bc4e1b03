/* What this node should claim: for which users, and how many jobs of each pool. Dispatcher thread only. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether a job of this user may run here. */
bool claim_budget_allows_user(const char *name);

/* A new array of those among these names that may. */
json_t *claim_budget_filter_users(const json_t *names);

/* From the `pools` of the daemon's stats, new objects by pool: how many jobs to claim, and the figures to publish. */
json_t *claim_budget_by_pool(json_t *pools);
json_t *claim_budget_report(json_t *pools);

/* Whether each pool that has claims still has most of those that it keeps ahead, so that results can gather. */
bool claim_budget_has_enough_ahead(json_t *pools);

void claim_budget_note_duration(const char *pool, int64_t milliseconds);

/* The daemon did not start a claim in time, or refused it. */
void claim_budget_note_release(const char *pool, bool was_refused);
