#include "daemon/server/service_manager.h"

#include "daemon/os/loop.h"
#include "daemon/os/systemd.h"
#include "daemon/pools/pool_stats.h"
#include "daemon/store/store.h"
#include "proto/base/memory.h"

#include <stdlib.h>

enum { STATUS_DELAY_MS = 250, FEEDINGS_A_PERIOD = 4 };

static struct event *status_timer;
static struct event *watchdog_timer;
static int64_t feeding_interval_ms;

static void report_status(evutil_socket_t fd, short what, void *unused) {
    (void)fd, (void)what, (void)unused;
    problem never;
    json_t *stats = pool_stats_report(NULL, false, &never);
    json_int_t counts[4] = {0};
    json_unpack(stats, "{sIsIsIsI}", "poolSize", &counts[0], "activeCount", &counts[1], "taskCount", &counts[2],
                "completedTaskCount", &counts[3]);
    char *status = memory_format("STATUS=poolSize %lld, activeCount %lld, taskCount %lld, completedTaskCount %lld",
                                 counts[0], counts[1], counts[2], counts[3]);
    systemd_notify(status);
    free(status);
    json_decref(stats);
}

/* Every change of a count comes with a transaction, so an idle daemon need not wake to look. */
static void report_status_soon(void) {
    if (!evtimer_pending(status_timer, NULL))
        loop_set_timer(status_timer, STATUS_DELAY_MS);
}

static void feed_watchdog(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    systemd_notify("WATCHDOG=1");
    loop_set_timer(watchdog_timer, feeding_interval_ms);
}

/* The event loop's timer wakes this on the store thread, so it takes both to feed the watchdog. A full disk is no
 * reason for a restart. */
static store_status prove_progress(store_op *op) {
    (void)op;
    store_after_commit(feed_watchdog, NULL, 0);
    store_on_rollback(feed_watchdog, NULL, 0);
    return STORE_PARKED;
}

void service_manager_init(void) {
    static store_op progress = {.run = prove_progress};
    if (!getenv("NOTIFY_SOCKET"))
        return;
    status_timer = evtimer_new(loop_base(), report_status, NULL);
    store_after_each_transaction(report_status_soon);
    int64_t period_us = systemd_watchdog_period_us();
    if (!period_us)
        return;
    feeding_interval_ms = period_us / 1000 / FEEDINGS_A_PERIOD;
    watchdog_timer = evtimer_new(loop_base(), store_wake_on_timer, &progress);
    loop_set_timer(watchdog_timer, feeding_interval_ms);
}

void service_manager_report_ready(void) {
    report_status(-1, 0, NULL);
    systemd_notify("READY=1");
}

void service_manager_report_stopping(void) {
    systemd_notify("STOPPING=1");
}
