/* One request of a client, and its way to the database. The connection's thread. */
#pragma once

#include "daemon/cluster/clients.h"
#include "proto/request.h"

typedef struct {
    client *client;
    const char *op;
    const op_form *form;
    const char *function; /* of sql/ */
    request_arguments arguments;
    id_set ids;
    json_t *rest;       /* the fields that are not the op's own */
    json_t *parameters; /* for the function: the arguments, and who asks */
    problem why;
    bool has_sent_reply; /* the handler has taken the connection over */
} query;

/* Each calls a function with the parameters, and returns a new object, or NULL with `why`. While the database is away,
 * they try again: a plain one for a lease's time, a patient one until the deadline, on the steady clock. */
json_t *query_ask(query *self, const char *function);
json_t *query_ask_patiently(query *self, const char *function, int64_t deadline);

/* For a change that is not safe to repeat: it gets a token, if the client gave none. Once it has been sent it is sent
 * until there is an answer, since it may have been stored. A large one takes several transactions. */
json_t *query_change(query *self);
json_t *query_change_patiently(query *self, const char *function, int64_t deadline);

/* Takes the value over. */
void query_set(query *self, const char *name, json_t *value);
