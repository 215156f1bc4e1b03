/* Turns a request's filters into what sql/filters.sql takes. The connection's thread. */
#pragma once

#include "daemon/cluster/query.h"

/* Keeps only the states `among`. With `is_for_own` they cover the asker's own jobs, unless they name a user or all. */
bool filters_describe(query *self, unsigned among, bool is_for_own);

/* For an op that takes jobs by ids or filters: replaces the query's ids with those that match, if it has filters. */
bool filters_find_named_jobs(query *self);

/* Takes them from a reply's `ids`. */
void filters_replace_ids(query *self, const json_t *reply);
