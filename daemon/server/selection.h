/* Turns a request's filters into the set of jobs that they name. Store thread. */
#pragma once

#include "daemon/store/job_scan.h"
#include "proto/request.h"

typedef struct {
    bool is_for_owner;
    int64_t asker;
    bool is_for_own;          /* it covers the asker's own jobs, unless it names a user or all */
    const char *usual_states; /* or NULL */
} selection_scope;

/* Reads `pool`, `state`, `name` and `batch`, and whose jobs are meant. */
bool selection_read_filter(const request_arguments *arguments, selection_scope scope, job_filter *filter, problem *why);

/* Takes one step of a search that starts as all zero. True at its end, which comes sooner once it has found `enough`;
 * `ids` then holds the matches, in place of those that the request named. */
bool selection_step(job_scan *search, const request_arguments *arguments, const job_filter *filter, int64_t enough,
                    id_set *ids);
