/* Sends a batch's jobs in parts, so that no request is too large and the first jobs start early.
 * What it holds lasts until the program ends. */
#pragma once

#include "client/batch/batch_jobs.h"
#include "client/link.h"
#include "proto/base/id_set.h"

/* The caller sets the first members, and the rest starts as zero. */
typedef struct {
    daemon_link *jobd;
    batch_jobs *jobs;
    json_t *request; /* what all parts share; it loses failFast if the daemon cannot store that */
    int64_t *ids;    /* for each job. One that has an id is not sent, and one that is refused keeps 0. */

    buffer head; /* the request's members, up to the token */
    size_t *part_ends;
    size_t part_count;
    json_t *first_reply;
    id_set displaced;
    id_set refused; /* by the user's count */
    char refusal[sizeof(problem)];
} sending;

/* Checks every job as far as that takes no daemon, and ends the program for a bad one. */
void sending_check(sending *self);

/* With `checks_first`, the daemon checks all parts before it stores any. It tells the user of refused jobs. */
void sending_run(sending *self, bool checks_first);
