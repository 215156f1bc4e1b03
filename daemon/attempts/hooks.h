/* Commands that the daemon runs for its own purposes, such as a pool's hooks. Each has a runner of its own, which gives
 * it a time limit and ends what it leaves behind. A hook gets its data on stdin and in variables, never in its text.
 * Any thread. A NULL hook is one that is not configured. */
#pragma once

#include "daemon/model/job.h"
#include "daemon/os/accounts.h"

typedef struct hook hook;

/* A pool's hook. `input` may be NULL, and is taken over. NULL for an empty command. */
hook *hook_create(const char *name, const buffer *command, const char *pool, json_t *input);

/* One with nothing to run yet. The caller fills in its spec. */
hook *hook_create_empty(const char *name, const char *pool);
job_spec *hook_spec(hook *self);

/* These accept NULL. */
void hook_add_variable(hook *self, const char *name, const char *value);
void hook_describe_job(hook *self, const job_row *job);
void hook_free(hook *self);

typedef enum { HOOK_SUCCEEDED, HOOK_FAILED, HOOK_NOT_STARTED } hook_status;

/* Runs it as the daemon's owner, and blocks. `route` is told where a cancel would reach it, and -1 at its end. */
hook_status hook_run(const hook *self, void (*route)(void *context, int fd), void *context, problem *why);

/* The same, for a program that the daemon asks something. Its output must be short; the exit code may be UNSET. */
bool hook_run_for_output(const hook *self, buffer *output, int64_t *exit_code, problem *why);
/* The same, in the background. It tries again while the hook cannot be started, and accepts NULL. */
void hook_run_and_log(const hook *self);
/* The user whose job it is about; the daemon's owner unless it is set. The first accepts NULL. */
void hook_set_cause(hook *self, int64_t user);
int64_t hook_cause(const hook *self);
