#include "daemon/chores.h"

#include "daemon/executor/executor.h"
#include "daemon/loop.h"

#include <pthread.h>

enum { RETRY_THREADS_MS = 250 };

typedef struct {
    const char *name;
    int64_t threads;
    executor *pool;
    struct event *retry_timer;
    TAILQ_HEAD(, chore) waiting;
} crew;

static crew crews[CHORE_KINDS] = {
    [CHORES_FILES] = {.name = "jobd:files", .threads = 4},
    [CHORES_ACCOUNTS] = {.name = "jobd:accounts", .threads = 4},
    [CHORES_CONFIG] = {.name = "jobd:config", .threads = 1},
    [CHORES_HOOKS] = {.name = "jobd:hooks", .threads = MOST_HOOKS_AT_ONCE},
    [CHORES_MAIL] = {.name = "jobd:mail", .threads = 4},
};
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int64_t last_ticket;

/* A task only says that one more chore waits. */
static task_outcome run_next(void *owner, void *work, void **local) {
    (void)work, (void)local;
    crew *self = owner;
    pthread_mutex_lock(&lock);
    chore *next = TAILQ_FIRST(&self->waiting);
    TAILQ_REMOVE(&self->waiting, next, link);
    pthread_mutex_unlock(&lock);
    next->run(next);
    return TASK_COMPLETED;
}

static void on_starved(void *owner) {
    loop_set_timer(((crew *)owner)->retry_timer, RETRY_THREADS_MS);
}

static void retry_threads(evutil_socket_t fd, short what, void *owner) {
    (void)fd, (void)what;
    executor_retry_growth(((crew *)owner)->pool);
}

void chores_init(void) {
    static const executor_callbacks callbacks = {.starved = on_starved, .run = run_next};
    for (crew *self = crews; self < crews + CHORE_KINDS; self++) {
        /* One thread stays once it has started, so that an idle daemon has no keep-alive to wake for. */
        executor_settings settings = {.core_size = 1,
                                      .maximum_size = self->threads,
                                      .queue_capacity = INT64_MAX,
                                      .keep_alive_ms = 200,
                                      .eager = true};
        TAILQ_INIT(&self->waiting);
        self->retry_timer = evtimer_new(loop_base(), retry_threads, self);
        self->pool = executor_create(self->name, &settings, &callbacks, self);
    }
}

void chores_add(chore_kind kind, chore *added) {
    pthread_mutex_lock(&lock);
    TAILQ_INSERT_TAIL(&crews[kind].waiting, added, link);
    task ticket = task_make(++last_ticket, 0, false);
    pthread_mutex_unlock(&lock);
    executor_offer(crews[kind].pool, ticket);
}
