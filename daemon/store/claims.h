/* What recovery reads. A claim says that an attempt may have started, in any runner of its pool; a runner's row says
 * that its journal must exist. Store thread only; the caller frees the arrays. */
#pragma once

#include "proto/field.h"

typedef struct {
    int64_t job;
    int64_t attempt;
    bool is_of_this_boot;
    bool is_doubted; /* commits were lost since, so no journal can prove that the attempt did not run */
} claim_row;

typedef struct {
    int64_t id;
    char pool[LONGEST_NAME + 1];
    bool is_of_this_boot;
} runner_row;

void store_claim_add(int64_t job, int64_t attempt);

/* Gives each queued or running job up to this id a claim, doubts all claims, and returns how many there are. */
int64_t store_claims_doubt(int64_t highest_id);

/* False if the job held none. */
bool store_claim_remove(int64_t job);
bool store_claim_exists(int64_t job);
claim_row *store_claims_load(size_t *count);

void store_runner_add(int64_t id, const char *pool);
void store_runner_remove(int64_t id);
runner_row *store_runners_load(size_t *count);
