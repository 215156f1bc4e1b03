/* Work that was too large for one transaction, and is finished in later ones. Store thread only.
 *
 * An intent is something to do to a set of jobs. A spread is a job whose end or retry has yet to reach some of its
 * children. Each belongs to the request that caused it, by a number that rises. */
#pragma once

#include "proto/base/id_set.h"

/* The numbers are stored. */
typedef enum {
    INTENT_CANCEL,
    INTENT_LINK,
    INTENT_RETRY,
    INTENT_UPDATE,
    INTENT_PAUSE,
    INTENT_RESUME,
    INTENT_FIRST
} intent_action;

typedef struct {
    int64_t id;
    int64_t request;
    int64_t action;
    int64_t child;  /* for INTENT_LINK: the job whose parents the set has */
    int64_t cursor; /* the id that was dealt with last; a cancel goes downwards */
    id_set jobs;
    json_t *details; /* what else the action needs, or NULL */
} intent_row;

/* The first sets its id. */
void store_intent_add(intent_row *intent);
void store_intent_save_cursor(const intent_row *intent);
void store_intent_remove(const intent_row *intent);
/* The visitor takes the set and the details over. */
void store_intents_each(void (*visit)(const intent_row *intent));

typedef struct {
    int64_t parent;
    int64_t cursor; /* the child that was told last */
} spread_row;

void store_spread_save(int64_t request, spread_row spread);
/* Removes one of the request's, and gives it to the caller. False if it has none. */
bool store_spread_take(int64_t request, spread_row *spread);
bool store_spread_exists(int64_t parent);

/* The lowest request from `lowest` on that has work left, or UNSET. */
int64_t store_intents_next_request(int64_t lowest);
int64_t store_intents_highest_request(void);
