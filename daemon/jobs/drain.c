#include "daemon/jobs/drain.h"

#include "daemon/attempts/attempt.h"
#include "daemon/attempts/hooks.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/nesting.h"
#include "daemon/os/loop.h"

static atomic_bool draining;

static void stop_loop(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    loop_stop();
}

/* A job that waits for queued jobs would keep the daemon for ever. It stays for the next daemon, like them. */
static store_status stop_if_drained(store_op *op) {
    (void)op;
    int64_t active = 0;
    for (pool *each = NULL; (each = pools_next(each));)
        active += executor_snapshot(each->executor).active_count;
    if (active <= nesting_count_stalled() && !hooks_are_pending())
        store_defer(stop_loop, NULL, NULL, 0);
    return STORE_PARKED;
}

bool drain_has_begun(void) {
    return draining;
}

void drain_look_again(void) {
    static store_op op = {.run = stop_if_drained};
    if (draining)
        store_wake(&op);
}

static void start_draining(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    draining = true;
    drain_look_again();
}

static void resume(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    pools_hold(draining);
}

void drain_begin(bool stop_running_jobs) {
    pools_hold(true);
    if (stop_running_jobs) {
        id_set running = {0};
        attempts_list_claimed(&running);
        lifecycle_cancel_set(&running, NULL);
        id_set_free(&running);
    }
    store_defer(start_draining, resume, NULL, 0);
}

static store_status stop_claiming(store_op *op) {
    (void)op;
    pools_hold(true);
    attempts_stop_claiming();
    return STORE_FINISHED;
}

void drain_leave(void) {
    static store_op op = {.run = stop_claiming};
    store_wake(&op);
    store_stop();
}
