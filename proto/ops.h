/* The protocol's ops, one row each, with their fields and who may use them. jobd and jobd-cluster both read requests by
 * it, and refuse an op for which they have no handler. Any thread. */
#pragma once

#include "proto/base/problem.h"

typedef enum {
    FOR_USERS,   /* whom the server serves */
    FOR_READERS, /* those, and whoever has a line in a crontab */
    FOR_OWNER,
    FOR_ANYONE, /* the handler decides */
} op_access;

/* The lists name rows of ARGUMENT_FIELDS, and end with NULL. Each may be NULL itself. */
typedef struct {
    const char *name; /* NULL ends the table */
    op_access access;
    const char *const *required;
    const char *const *optional;
    const char *const *either;  /* two, of which it needs exactly one */
    const char *const *filters; /* more optional ones, which name jobs in place of `ids`, or among them */
    const char *usual_states;   /* of the jobs that filters name, unless `state` is one of them; NULL for all */
    bool takes_job_fields;
    const char *instead_in_cluster; /* advice, for one that a cluster lacks */
} op_form;

extern const op_form OPS[];

/* NULL if there is no such op. */
const op_form *ops_find(const char *name);
/* That of the request's op; NULL if there is no such op. */
const op_form *ops_find_form(const json_t *request, problem *why);

/* For a client whom the server serves. `server` is what the message calls that. */
bool ops_check_owner(const op_form *form, bool is_owner, const char *server, problem *why);
