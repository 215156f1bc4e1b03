/* Users' tables in the spool folder, for crontab(1). It blocks, and is for the config thread. */
#pragma once

#include "daemon/os/accounts.h"
#include "proto/base/buffer.h"
#include "proto/base/problem.h"

/* `sources` is the config's. Fails unless there is a spool, and cron.allow and cron.deny let the user have a table. */
bool spool_check_access(const json_t *sources, const account *user, problem *why);

/* These two fail with `notFound` if the user has no table. */
bool spool_read(const json_t *sources, const account *user, buffer *table, problem *why);
bool spool_remove(const json_t *sources, const account *user, problem *why);

/* Replaces the table at one stroke. A table with an error is refused. */
bool spool_write(const json_t *sources, const account *user, const buffer *table, problem *why);
