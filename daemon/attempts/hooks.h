/* A pool's hook commands. Each runs as the daemon's owner under a runner of its own, which gives it a time limit and
 * ends what it leaves behind. A hook gets its data on stdin and in variables, never in its text.
 * A NULL hook is one that is not configured, and every function accepts it. */
#pragma once

#include "daemon/attempts/output.h"
#include "daemon/store/job_rows.h"

typedef struct hook hook;

/* Any thread. `input` may be NULL, and is taken over. NULL for an empty command. */
hook *hook_create(const char *name, const buffer *command, const char *pool, json_t *input);

/* A mail is sent the same way, but as the job's user. Its body is read only when its turn has come. */
enum { LONGEST_MAILED_OUTPUT = 8 * 1024 * 1024 };
hook *hook_create_mail(const job_row *job, const buffer *words, const buffer *headers, const output_query *body);

void hook_add_variable(hook *self, const char *name, const char *value);
void hook_describe_job(hook *self, const job_row *job);
void hook_free(hook *self);

typedef enum { HOOK_SUCCEEDED, HOOK_FAILED, HOOK_NOT_STARTED } hook_status;

/* These block. `route` is told where a cancel would reach the hook, and -1 at its end; it may be NULL. */
hook_status hook_run(const hook *self, void (*route)(void *context, int fd), void *context, problem *why);
void hook_run_and_log(const hook *self);

/* These run the hook in the background, a few at a time, and free it. `done` may be NULL. The first is for any thread,
 * the second for the store thread inside a transaction. */
void hook_start(hook *self, void (*done)(void *context), void *context);
void hook_start_after_commit(hook *self);

bool hooks_are_pending(void);
