#include "daemon/os/blocking.h"

#include "daemon/os/loop.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <pthread.h>
#include <sys/prctl.h>

enum { RETRY_THREAD_MS = 250, KEEP_ALIVE_US = 200000, STACK_SIZE = 256 * 1024 };

typedef struct {
    const char *name;
    int most_threads;
    int threads;
    int unfinished; /* tasks that wait or run */
    fair_queue waiting;
    pthread_cond_t task_added;
    struct event *retry_timer;
} blocking_pool;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static blocking_pool pools[] = {
    [BLOCKING_FILES] = {.name = "jobd:files", .most_threads = 4},
    [BLOCKING_ACCOUNTS] = {.name = "jobd:accounts", .most_threads = 4},
    [BLOCKING_CONFIG] = {.name = "jobd:config", .most_threads = 1},
    [BLOCKING_HOOKS] = {.name = "jobd:hooks", .most_threads = 4},
    [BLOCKING_GPUS] = {.name = "jobd:gpus", .most_threads = 2}, /* one asks, and requests wait in the other */
    [BLOCKING_JSON] = {.name = "jobd:json", .most_threads = 1},
};

/* NULL if the thread is to end. The last one stays, and sleeps without a timer, so an idle daemon never wakes. */
static blocking_task *await_task(blocking_pool *self) {
    struct timespec deadline = clock_timespec(clock_steady_us() + KEEP_ALIVE_US);
    while (!fair_queue_first(&self->waiting)) {
        if (self->threads == 1)
            pthread_cond_wait(&self->task_added, &lock);
        else if (pthread_cond_clockwait(&self->task_added, &lock, CLOCK_MONOTONIC, &deadline) && self->threads > 1)
            break;
    }
    fair_item *first = fair_queue_first(&self->waiting);
    return first ? CONTAINER_OF(first, blocking_task, link) : NULL;
}

static void *run_tasks(void *subject) {
    blocking_pool *self = subject;
    prctl(PR_SET_NAME, self->name);
    pthread_mutex_lock(&lock);
    for (blocking_task *next; (next = await_task(self)); self->unfinished--) {
        fair_queue_remove(&self->waiting, &next->link);
        pthread_mutex_unlock(&lock);
        next->run(next);
        pthread_mutex_lock(&lock);
    }
    self->threads--;
    pthread_mutex_unlock(&lock);
    return NULL;
}

static void add_thread_if_needed(blocking_pool *self) {
    if (self->threads >= self->unfinished || self->threads == self->most_threads)
        return;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    if (pthread_create(&(pthread_t){0}, &attributes, run_tasks, self) == 0)
        self->threads++;
    else
        loop_set_timer(self->retry_timer, RETRY_THREAD_MS);
    pthread_attr_destroy(&attributes);
}

static void retry_thread(evutil_socket_t fd, short what, void *self) {
    (void)fd, (void)what;
    pthread_mutex_lock(&lock);
    add_thread_if_needed(self);
    pthread_mutex_unlock(&lock);
}

void blocking_init(void) {
    for (blocking_pool *self = pools; self < pools + COUNT_OF(pools); self++) {
        pthread_cond_init(&self->task_added, NULL);
        self->retry_timer = evtimer_new(loop_base(), retry_thread, self);
    }
}

void blocking_add(blocking_kind kind, blocking_task *added) {
    blocking_pool *self = &pools[kind];
    pthread_mutex_lock(&lock);
    fair_queue_add(&self->waiting, &added->link, added->user);
    self->unfinished++;
    add_thread_if_needed(self);
    pthread_cond_signal(&self->task_added);
    pthread_mutex_unlock(&lock);
}
