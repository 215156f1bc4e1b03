#include "daemon/attempts/hook_queue.h"

#include "daemon/os/blocking.h"
#include "daemon/os/log.h"
#include "daemon/os/usage.h"
#include "daemon/store/store.h"
#include "proto/base/memory.h"

#include <stdatomic.h>

enum { MOST_BYTES_FOR_THE_OWNER = 64 * MIB, PENDING_OVERHEAD = 4096 };

typedef struct {
    hook_request request;
    size_t weight;
    blocking_task task;
} queued_hook;

static atomic_size_t pending_count;
static atomic_size_t bytes_of_owner;
static void (*report_finished)(void);

void hook_queue_init(void (*on_finished)(void)) {
    report_finished = on_finished;
}

static void charge(const queued_hook *self, int64_t change) {
    if (account_is_owner(self->task.user))
        bytes_of_owner += (size_t)change;
    else
        usage_add(self->task.user, USAGE_MEMORY, change);
}

/* Up to half of a user's memory, so that their hooks do not lock them out. */
bool hook_queue_has_room(int64_t user, int64_t exempt, const char *pool, const char *name) {
    problem why;
    bool has_room =
        account_is_owner(user) ? bytes_of_owner <= MOST_BYTES_FOR_THE_OWNER : usage_has_memory(user, exempt, 1, &why);
    if (!has_room)
        usage_log(user, LOG_WARNING, "pool %s: %s was not run, since too many hooks wait%s", pool, name,
                  account_is_owner(user) ? "" : " for maxMemoryPerUser");
    return has_room;
}

static void drop(void *subject, int64_t unused) {
    (void)unused;
    queued_hook *self = subject;
    charge(self, -(int64_t)self->weight);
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
        hook_run_and_log(self->request.hook);
    drop(self, 0);
    pending_count--;
    report_finished();
}

static void start(void *subject, int64_t unused) {
    (void)unused;
    queued_hook *self = subject;
    pending_count++;
    blocking_add(BLOCKING_HOOKS, &self->task);
}

void hook_queue_add_request(hook_request request) {
    const job_spec *spec = hook_spec(request.hook);
    queued_hook *self = memory_zeroed(sizeof *self);
    *self = (queued_hook){.request = request, .task = {.run = run, .user = hook_cause(request.hook)}};
    self->weight = PENDING_OVERHEAD + spec->input.size + spec->command.size + request.context_size;
    charge(self, (int64_t)self->weight);
    store_on_rollback(drop, self, 0);
    store_after_commit(start, self, 0);
}

void hook_queue_add(hook *added) {
    if (added)
        hook_queue_add_request((hook_request){.hook = added});
}

bool hook_queue_is_empty(void) {
    return pending_count == 0;
}
