/* Threads for work that may block, and so has no place on the event loop or the store thread. Each kind has its own, so
 * that a slow user database cannot hold up the reading of output. Any thread may add a chore. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

typedef enum { CHORES_FILES, CHORES_ACCOUNTS, CHORES_CONFIG, CHORES_HOOKS, CHORES_MAIL, CHORE_KINDS } chore_kind;

enum { MOST_HOOKS_AT_ONCE = 4 };

/* Part of the caller's own struct, which must live until `run` is called. Chores of a kind start in order. */
typedef struct chore {
    void (*run)(struct chore *self);
    TAILQ_ENTRY(chore) link;
} chore;

void chores_init(void);
void chores_add(chore_kind kind, chore *added);
