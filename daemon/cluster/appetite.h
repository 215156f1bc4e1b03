/* What this node should claim: for which users, and how many jobs of each pool. Dispatcher thread only. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Whether a job of this user may run here. */
bool appetite_allows_user(const char *name);

/* A new array of those among these names that may. */
json_t *appetite_filter_users(const json_t *names);

/* From the `pools` of the daemon's stats, new objects by pool: how many jobs to claim, and the figures to publish. */
json_t *appetite_wants(json_t *pools);
json_t *appetite_report(json_t *pools);

/* Whether each pool that has claims still has most of those that it keeps ahead, so that results can gather. */
bool appetite_is_stocked(json_t *pools);

void appetite_note_duration(const char *pool, int64_t milliseconds);

/* The daemon did not start a claim in time, or refused it. */
void appetite_note_release(const char *pool, bool was_refused);
