/* The user database. Look-ups may block, so they are for workers and blocking tasks. The caller frees with
 * account_free. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/problem.h"

#include <stdint.h>
#include <sys/types.h>

typedef struct {
    /* A user is a uid and a name together, so that a new account does not get what an old one has left under its uid.
     * Everything stored goes by this. Its lower half is the uid, and its upper half follows from the name. */
    int64_t id;
    uid_t uid;
    gid_t gid;
    char *name;
    char *home;
    char *shell;
    gid_t *groups;
    size_t group_count;
} account;

typedef enum { ACCOUNT_FOUND, ACCOUNT_UNKNOWN, ACCOUNT_TRY_LATER } account_status;

account_status account_find(uid_t uid, account *out);

/* By name, or else by number. */
account_status account_find_named(const char *name, account *out);
void account_free(account *self);

/* Replaces a job's `user`, or its silence, with the name of the account, if the caller may run a job as that. */
bool account_resolve(uid_t caller, buffer *user, int64_t *id, problem *why);

/* The daemon's own user, who needs no entry in the database. Looked up by the first call, from the main thread. */
const account *account_of_owner(void);
bool account_is_owner(int64_t id);

/* Main thread, before any other starts: this user's id is the bare uid, as it was in older databases. */
void account_keep_plain_id(uid_t uid, const char *name);
/* The id of a uid that has no entry. */
int64_t account_id_without_name(uid_t uid);
