/* Tells a pool's onRejected hook of the jobs of one request. Store thread, inside a transaction. */
#pragma once

#include "daemon/pools/pool.h"
#include "proto/job_spec.h"

typedef struct {
    int64_t user;             /* who is charged for the hooks */
    const job_spec *defaults; /* or NULL */
    int64_t exempt;           /* the memory of the request itself, which is soon given back */
    struct shared_fields *shared;
} rejections;

/* `spec` is from job_spec_with_defaults. */
void rejections_report(rejections *self, const pool *home, const job_spec *spec, const char *reason);
/* Not needed without defaults. */
void rejections_end(rejections *self);
