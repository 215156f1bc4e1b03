/* The link to this node's daemon: what it says of itself and of the claims. Dispatcher thread only. A function that
 * returns false has lost the daemon; whatever it was doing may be done again. */
#pragma once

#include "daemon/cluster/claims.h"

typedef struct {
    char identity[128]; /* of its state, on this host */
    json_t *pools;      /* from its stats */
    json_t *facts;      /* from its `lease`; NULL while it is too old to have that */
    bool starts_jobs;
    int64_t lease_ends_at; /* which the dispatcher sets, and each refresh passes on */
    char cluster[16];      /* which the dispatcher sets once it has joined */
} local_daemon;

extern local_daemon local;

/* Connects if need be, and brings `local` and the claims up to date. */
bool local_refresh(problem *why);

/* Only passes on the lease. */
bool local_renew_lease(void);

/* Readable when the daemon has news. */
int local_events_fd(void);

/* Pipelines an array of requests, which it takes over. A new array of their replies, or NULL. */
json_t *local_ask_all(json_t *all);
/* Whether one of them was refused for a full disk. */
bool local_lacks_storage(const json_t *replies);

/* What a claim's job is known by in the daemon, as its key and its token. With NULL, what all of those start with. */
typedef struct {
    char text[80];
} claim_key;
claim_key local_key_of(const claim *self);

/* Ends a claim of which the daemon has no result. */
void local_give_up(claim *self, job_state state, const char *reason);
