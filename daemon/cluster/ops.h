/* The protocol's ops on the shared queue. The connection's thread. A handler returns the reply's fields as a new
 * object, or NULL with the query's `why`. */
#pragma once

#include "daemon/cluster/query.h"
#include "proto/frame.h"

enum { LARGEST_JOB = LONGEST_REQUEST - 4096 }; /* as JSON. The request that hands it to a daemon adds a little */

/* Returns the reply to a line; NULL if the connection has been taken over, and is at its end. */
json_t *ops_serve(client *asker, const char *line, size_t length);

json_t *serve_submit(query *self);
json_t *serve_batch(query *self);
json_t *serve_schedule_add(query *self);
json_t *serve_notify(query *self);

/* For those that take jobs by id, ids or filters. */
json_t *serve_set(query *self);
json_t *serve_update(query *self);
json_t *serve_batch_set(query *self);

json_t *serve_wait(query *self);
json_t *serve_logs(query *self);
json_t *serve_outputs(query *self);

/* It sends the reply itself, unless that is an error, and then events until the client leaves. */
json_t *serve_events(query *self);
