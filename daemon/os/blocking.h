/* Threads for work that may block, and so has no place on the event loop or the store thread. Each kind has its own, so
 * that a slow user database cannot hold up the reading of output. Any thread may add a task. */
#pragma once

#include "daemon/os/fair_queue.h"

#include <stddef.h>

typedef enum {
    BLOCKING_FILES,
    BLOCKING_ACCOUNTS,
    BLOCKING_CONFIG,
    BLOCKING_HOOKS,
    BLOCKING_GPUS,
    BLOCKING_JSON, /* reads long requests and writes long replies */
} blocking_kind;

/* Part of the caller's own struct, which must live until `run` is called. Users take turns, and each one's tasks of a
 * kind start in order. */
typedef struct blocking_task {
    void (*run)(struct blocking_task *self);
    int64_t user; /* whom it is for; 0 will do for the daemon itself */
    fair_item link;
} blocking_task;

/* Main thread, after loop_init. */
void blocking_init(void);
void blocking_add(blocking_kind kind, blocking_task *added);
