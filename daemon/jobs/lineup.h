/* The order in which queued jobs are likely to start, and how much each user has of the queues. With turns that is an
 * estimate, since it depends on whose jobs end first. Store thread only. */
#pragma once

#include "daemon/store/job_search.h"

#include <jansson.h>

/* Fills `ids` with the first queued jobs that match, and returns how many. */
size_t lineup_list(const job_filter *filter, int64_t *ids, size_t limit);
/* A job's place in its pool's line, from 1; UNSET if it is in none. */
int64_t lineup_position(const job_row *job);

/* A new array of each user's running and queued jobs, and of what they hold in all pools. `only_pool` and `user` may be
 * NULL and UNSET. `with_bytes` adds what each has stored, and the users who have nothing else. */
json_t *lineup_describe_users(const char *only_pool, int64_t user, bool with_bytes);
