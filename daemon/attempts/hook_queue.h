/* Runs hooks in the background, a few at a time, and frees them. Store thread, unless said otherwise. */
#pragma once

#include "daemon/attempts/hooks.h"
#include "daemon/os/blocking.h"

/* Main thread. `on_finished` is called on another thread, after each hook. */
void hook_queue_init(void (*on_finished)(void));

typedef struct {
    hook *hook;
    blocking_kind threads;
    bool is_essential; /* it is queued however many wait */
    /* The rest is optional. The first takes the place of hook_run_and_log; the second is called in any case. */
    void (*run)(hook *self, void *context);
    void (*release)(void *context);
    void *context;
} hook_request;

/* Once the transaction is committed. The second is for a pool's hook, which may be NULL. */
void hook_queue_add_request(hook_request request);
void hook_queue_add(hook *added);

bool hook_queue_is_empty(void);
