/* The store thread. It runs whatever operations have gathered in one transaction, and commits them with one sync.
 * Everything that decides a job's fate runs here, one step after the other, and so needs no locks of its own.
 *
 * One rule holds for all state outside the database. What a decision reads changes at once, and registers how to undo
 * that. What the world can see waits for the commit. A wake-up is only a hint to look again, and may be sent at any
 * time.
 *
 * An operation is part of its owner's struct, which must live until `finished` is called. When the disk is full, the
 * transaction is undone and each operation is run again on its own: `run` must be safe to repeat. */
#pragma once

#include "daemon/os/fair_queue.h"
#include "proto/base/histogram.h"
#include "proto/base/problem.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/queue.h>
#include <syslog.h>

typedef enum {
    STORE_FINISHED,
    STORE_PARKED, /* it runs again when it is woken */
    STORE_LATER,  /* the disk is full; it runs again by itself */
} store_status;

typedef struct store_op {
    store_status (*run)(struct store_op *self);
    /* Called between transactions, once this one is on disk. It may free the operation. */
    void (*finished)(struct store_op *self);
    /* Set for a client's request, and called before `finished` if its changes could not be stored. Operations without
     * it are the daemon's own: they go first, and are repeated until they are stored. */
    void (*refused)(struct store_op *self);

    int64_t user; /* whose request it is. Users take turns, and new requests go before those that have run before. */

    /* The store's own; all zero to begin with. */
    enum { OP_IDLE, OP_QUEUED, OP_RUNNING, OP_DELAYED, OP_FINISHED } state;
    enum { WAKE_NONE, WAKE_SOON, WAKE_NOW } woken_meanwhile;
    store_status status;
    bool has_run;
    uint64_t arrival;
    fair_item turn;
    TAILQ_ENTRY(store_op) link;
} store_op;

/* Main thread. Between the two, it may use the store's tables itself. */
void store_open(void);
void store_start(void);

/* Main thread, before store_start. Nothing else may wake the operation. */
void store_begin_each_transaction_with(store_op *op);

/* Main thread, before store_start. `observer` is called on the store thread. */
void store_after_each_transaction(void (*observer)(void));

/* Main thread, before store_start: runs the operations that have been woken. */
void store_run_pending(void);

/* Main thread: runs what has been woken, then closes the database. */
void store_stop(void);

/* Any thread. Has the operation run at least once more, unless it has finished. */
void store_wake(store_op *op);

/* The same, but worth no sync of its own for a few milliseconds. */
void store_wake_soon(store_op *op);

/* Any thread: commits what was woken with store_wake_soon now. */
void store_hurry(void);

/* From a `finished` callback, for an operation that nobody will wake again: it will not run any more. */
void store_cancel(store_op *op);

/* A callback for evtimer_new, whose argument is the operation to wake. */
void store_wake_on_timer(int fd, short what, void *op);

/* The rest is for `run`. */

/* Effects run in the order of these calls, and undoing goes backwards. Outside a transaction, as at the start, an
 * effect runs at once and nothing is ever undone. */
typedef void store_effect(void *subject, int64_t value);
void store_after_commit(store_effect *apply, void *subject, int64_t value);
void store_on_rollback(store_effect *undo, void *subject, int64_t value);

/* Still in the transaction, once `run` has returned: for a change that must not come between those of the operation. */
void store_after_operation(store_effect *apply, void *subject, int64_t value);
/* Sets a variable, and sets it back on a rollback. */
void store_assign(int64_t *variable, int64_t value);

/* Logs after the commit, so that the log tells only what has happened, and only once. */
void store_log(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* The same, for a line that is subject to usage_log. */
void store_log_for(int64_t user, int priority, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* False while the disk cannot take on new work. The second also says why, and what to do. */
bool store_has_disk_space(void);
bool store_check_disk_space(problem *why);

/* The same, for a request that adds jobs. Its commit fails unless it leaves space to run them. */
bool store_accept_jobs(problem *why);

/* How many jobs an operation that works in steps may change now. One that asks is tried in smaller steps before it
 * fails for lack of space. */
enum { STORE_LARGEST_STEP = 1000 };
size_t store_step_size(void);

/* It differs for each run of an operation. */
uint64_t store_run_serial(void);
/* For an operation that works in steps by the clock: whether this run has had its time. */
bool store_time_is_up(void);

/* How long a commit has taken of late. */
int64_t store_commit_time_us(void);
const histogram *store_commit_times(void);
bool store_last_write_failed(void);

/* Why the last commit that failed did so. Also for `refused`. */
const problem *store_write_problem(void);
