/* Sends an op that changes jobs, and tells the user of those that were refused. `changes` is for `update`, else NULL.
 */
#pragma once

#include "client/link.h"
#include "proto/base/id_set.h"

/* One request for each, so that a wrong id does not hold up the others. Returns the exit status. */
int job_control_each(const invocation *command, daemon_link *jobd, const id_set *ids, const char *op, json_t *changes);

typedef struct {
    int64_t changed;
    int64_t refused;
} control_counts;

/* Many with each request. It empties `ids`. `done` is a past participle. */
control_counts job_control_in_parts(daemon_link *jobd, id_set *ids, const char *op, const char *done, json_t *changes);
