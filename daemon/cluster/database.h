/* A session with PostgreSQL. All zero is a closed one. One thread at a time. */
#pragma once

#include "proto/base/id_set.h"
#include "proto/base/problem.h"

#include <libpq-fe.h>

typedef struct {
    PGconn *connection; /* NULL while it is closed */
    /* On the steady clock; 0 for none. Past it a call fails and closes the session, but only if the server is silent,
     * so that one which is merely slow is waited for. */
    int64_t deadline;
} database;

/* For a new connection. */
void database_prepare(database *self);

void database_close(database *self);

/* The same, with libpq's message as the error. */
void database_close_after_loss(database *self, problem *why);

/* Whether no session has had an answer of late. The maintenance thread gets one at least every second. */
bool database_is_silent(void);

/* Calls a function of sql/, and returns a new object. After a failure the session is closed if it is worth trying
 * again; the call may then have been carried out. */
json_t *database_call(database *self, const char *function, const json_t *arguments, problem *why);

/* The same, and it takes the arguments over. */
json_t *database_call_new(database *self, const char *function, json_t *arguments, problem *why);

/* For a script without values. Returns its last result, which the caller clears, or NULL. */
PGresult *database_run(database *self, const char *script, problem *why);
bool database_do(database *self, const char *script, problem *why);

/* A new string that is an int8multirange. */
json_t *database_ranges(const id_set *ids);

/* A new array of the histograms' upper bounds. */
json_t *database_bounds(void);
