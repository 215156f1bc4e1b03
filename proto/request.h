/* The fields of the protocol's ops, as jobd and jobd-cluster read them. Any thread. */
#pragma once

#include "proto/base/id_set.h"
#include "proto/batch_settings.h"
#include "proto/job_spec.h"
#include "proto/notify.h"
#include "proto/ops.h"

/* The fields of all ops; each op says which it takes. */
typedef struct {
    int64_t id;
    int64_t limit;
    int64_t before;
    int64_t timeout;
    int64_t attempt;
    int64_t stream;
    int64_t offset;
    int64_t tail;
    int64_t newest;
    int64_t wait;
    int64_t now;
    int64_t unstarted;
    int64_t feed;
    int64_t check;
    int64_t scheduled;
    int64_t caller;
    int64_t hold;
    int64_t cancel_on_failure;
    int64_t env;
    int64_t input;
    int64_t signal;
    int64_t older_than;
    int64_t since;
    int64_t until;
    int64_t all_users;
    int64_t usage;
    int64_t more;
    int64_t replace;
    int64_t create;
    int64_t ends_at;
    batch_settings batch_settings;
    notify_settings notify;
    buffer target;
    buffer schedule;
    buffer grep;
    buffer pool;
    buffer state;
    buffer name;
    buffer batch;
    buffer token;
    buffer path;
    buffer user;
    buffer owner;
    buffer node;
    buffer table;
    json_t *ids;
    json_t *settings;
    json_t *set;
    json_t *defaults;
    json_t *jobs;
    json_t *message;
} request_arguments;

extern const field ARGUMENT_FIELDS[];

/* Whether it has a filter; with `beyond_index`, one other than pool, state, name and batch. */
bool request_has_filter(const request_arguments *arguments, bool beyond_index);

/* Whether its filters cover every user's jobs. With `is_for_own` that takes `user` or `allUsers`. */
bool request_covers_all_users(const request_arguments *arguments, bool is_for_owner, bool is_for_own, bool *covers,
                              problem *why);

/* Checks a batch's settings, and reads its `defaults`. A `notify` among those is meant for the batch, and not for each
 * job, so it moves to the arguments. */
bool request_take_batch_defaults(request_arguments *arguments, job_spec *defaults, problem *why);

/* A new object or NULL: for `notify`, a job that asks for the notice, so that the same rules hold. */
json_t *request_trial_as_job(const request_arguments *arguments, const json_t *fields, problem *why);

/* Moves the op's own fields out of the request, and adds `id` or `ids` to the set. */
bool request_take_arguments(const op_form *form, json_t *request, request_arguments *arguments, id_set *ids,
                            problem *why);
