/* Runs hooks in the background, a few at a time with users taking turns, and frees them. Each is charged to the
 * user who has caused it. Store thread, unless said otherwise. */
#pragma once

#include "daemon/attempts/hooks.h"

/* Main thread. `on_finished` is called on another thread, after each hook. */
void hook_queue_init(void (*on_finished)(void));

typedef struct {
    hook *hook;
    /* The rest is optional. The first takes the place of hook_run_and_log; the second is called in any case. */
    void (*run)(hook *self, void *context);
    void (*release)(void *context);
    void *context;
    size_t context_size;
} hook_request;

/* Once the transaction is committed, however many wait. The second accepts NULL. */
void hook_queue_add_request(hook_request request);
void hook_queue_add(hook *added);

/* Whether a further hook that this user causes would be kept, with `exempt` of their memory not counted. Else
 * this logs that it is dropped. */
bool hook_queue_has_room(int64_t user, int64_t exempt, const char *pool, const char *name);
bool hook_queue_is_empty(void);
