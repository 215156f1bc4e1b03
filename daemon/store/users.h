/* What each user has stored. The daemon's owner has no row: what the others leave of the
 * history is the owner's. Store thread only. */
#pragma once

#include "daemon/store/history.h"

typedef struct {
    int64_t id; /* see os/accounts.h */
    char name[256];
    history_size history;
    int64_t bytes; /* the output in `history`, and all else: texts, environments, input, schedules and tokens */
} user_row;

/* Main thread, at the start: tells os/accounts.h of the users whose id is their uid. */
void store_users_open(void);

/* All zero but for the name, for one who has nothing stored. The owner's `bytes` has only output. */
user_row store_user_load(int64_t id);
/* The owner comes last. */
void store_users_each(void (*visit)(void *context, const user_row *user), void *context);
bool store_users_exist(void);
