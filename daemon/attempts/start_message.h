/* Builds what a runner is sent to start a job or a hook. Any thread; the caller frees the buffer. */
#pragma once

#include "daemon/os/accounts.h"
#include "daemon/runner/protocol/wire.h"
#include "proto/job_spec.h"
#include "proto/pool_settings.h"

typedef struct {
    int64_t job;
    int64_t attempt;
    size_t slot;
    const char *output_prefix;
    const job_spec *spec;
    const worker_settings *settings; /* NULL to inherit everything */
    const account *user;
    const buffer *variables; /* an environment to lay over the spec's */
    bool merges_streams;
    bool cwd_is_optional;
    const char *granted; /* a text of needs.h, or NULL */
    int64_t job_slot;
    int64_t allowance_slot;
    const char *pam_service; /* or NULL */
    const char *limits;      /* in place of `granted`, for its cgroup; or NULL */
    bool echoes_output;
} start_order;

void start_message_build(const start_order *order, buffer *out);
