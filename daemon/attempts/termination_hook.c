#include "daemon/attempts/termination_hook.h"

#include "daemon/attempts/hook_queue.h"
#include "daemon/pools/pool.h"
#include "daemon/store/store.h"
#include "proto/base/memory.h"

#include <stdatomic.h>

typedef struct {
    pool *pool;
    store_op op;
    atomic_bool is_due;
} termination;

static void finish_tidying(void *home) {
    executor_finish_tidying(pool_executor(home));
    pool_release(home);
}

/* After the commit, since a shutdown that is undone runs no hook. */
static void start_hook(void *subject, int64_t unused) {
    (void)unused;
    termination *self = subject;
    pool *home = self->pool;
    if (pool_is_retired(home) || executor_snapshot(pool_executor(home)).state != EXECUTOR_TIDYING ||
        !atomic_exchange(&self->is_due, false))
        return;
    hook *call = hook_create("onTerminated", &pool_settings_of(home)->on_terminated, pool_name(home), NULL);
    if (call)
        hook_queue_add_request((hook_request){call, NULL, finish_tidying, pool_retain(home), 0});
    else
        executor_finish_tidying(pool_executor(home));
}

static store_status await_commit(store_op *op) {
    store_after_commit(start_hook, CONTAINER_OF(op, termination, op), 0);
    return STORE_PARKED;
}

static void on_pool_event(pool *subject, void *part, pool_event event) {
    termination *self = part;
    if (event == POOL_CREATED) {
        self->pool = subject;
        self->op.run = await_commit;
    } else if (event == POOL_TIDYING) {
        self->is_due = true;
        store_wake(&self->op);
    } else if (event == POOL_FREED) {
        store_cancel(&self->op);
    }
}

void termination_hook_init(void) {
    static pool_observer observer = {.notify = on_pool_event, .part_size = sizeof(termination)};
    pool_add_observer(&observer);
}
