#include "daemon/attempts/hook_queue.h"

#include "daemon/os/log.h"
#include "daemon/store/store.h"
#include "proto/base/memory.h"

#include <stdatomic.h>

enum { MOST_PENDING_BYTES = 64 * MIB, PENDING_OVERHEAD = 4096 };

typedef struct {
    hook_request request;
    size_t weight;
    blocking_task task;
} queued_hook;

static atomic_size_t pending_bytes;
static void (*report_finished)(void);

void hook_queue_init(void (*on_finished)(void)) {
    report_finished = on_finished;
}

static void drop(void *subject, int64_t unused) {
    (void)unused;
    queued_hook *self = subject;
    if (self->request.release)
        self->request.release(self->request.context);
    hook_free(self->request.hook);
    free(self);
}

static void run(blocking_task *task) {
    queued_hook *self = CONTAINER_OF(task, queued_hook, task);
    if (self->request.run)
        self->request.run(self->request.hook, self->request.context);
    else
        hook_run_and_log(self->request.hook, account_of_owner());
    pending_bytes -= self->weight;
    drop(self, 0);
    report_finished();
}

static void start(void *subject, int64_t unused) {
    queued_hook *self = subject;
    const job_spec *spec = hook_spec(self->request.hook);
    if (!self->request.is_essential && pending_bytes > MOST_PENDING_BYTES) {
        log_message(LOG_WARNING, "pool %s: %s was not run, since too many hooks wait", spec->pool.data,
                    hook_name(self->request.hook));
        drop(self, unused);
        return;
    }
    self->weight = PENDING_OVERHEAD + spec->input.size + spec->command.size;
    pending_bytes += self->weight;
    blocking_add(self->request.threads, &self->task);
}

void hook_queue_add_request(hook_request request) {
    queued_hook *self = memory_zeroed(sizeof *self);
    *self = (queued_hook){.request = request, .task.run = run};
    store_on_rollback(drop, self, 0);
    store_after_commit(start, self, 0);
}

void hook_queue_add(hook *added) {
    if (added)
        hook_queue_add_request((hook_request){.hook = added, .threads = BLOCKING_HOOKS});
}

bool hook_queue_is_empty(void) {
    return pending_bytes == 0;
}
