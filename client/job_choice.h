/* The one way to name jobs: ids, ranges and `last` in a verb's words, and the filters among its options. Wrong usage
 * ends the program. */
#pragma once

#include "client/link.h"
#include "proto/base/id_set.h"

#define JOB_CHOICE_FILTERS_ONLY_CHOOSE "--pool and --name only choose jobs, and --to-pool and --rename change them"

typedef struct {
    id_set ids;       /* the caller frees them */
    bool is_explicit; /* each was named by its id, so each must exist */
} job_choice;

bool job_choice_has_filter(const invocation *command);

/* The jobs for a verb whose op changes them or waits for them. Something must name them. */
job_choice job_choice_make(const invocation *command, daemon_link *jobd, const char *op);

/* For a verb that takes one job; without a word it is `last`. */
int64_t job_choice_one(const invocation *command, daemon_link *jobd, const char *word);

/* Adds the filters, and the words as `ids`, for an op that finds the jobs itself. */
void job_choice_add_to(json_t *request, const invocation *command, daemon_link *jobd);

/* Asks, and takes the request over. The second gives an empty set for an error. */
id_set job_choice_select(daemon_link *jobd, json_t *request);
id_set job_choice_try_select(daemon_link *jobd, json_t *request);

/* Appends the ids that the value of --after and its like names, as int64_t. It may hold batch:NAME too. */
void job_choice_add_parents(const invocation *command, const char *text, buffer *ids);
