#include "daemon/jobs/trash.h"

#include "daemon/attempts/output.h"
#include "daemon/os/blocking.h"
#include "daemon/store/database_files.h"
#include "daemon/store/history.h"

#include <stdatomic.h>
#include <sys/param.h>

static store_status forget_unlinked(store_op *op);

static store_op emptying = {.run = forget_unlinked};
static LIST_HEAD(, trash_waiter) waiters = LIST_HEAD_INITIALIZER(waiters);

/* The blocking task reads these while `is_unlinking`. */
static trash_row rows[STORE_LARGEST_STEP];
static size_t row_count;
static atomic_bool is_unlinking;

static void unlink_files(blocking_task *unused) {
    (void)unused;
    for (size_t i = 0; i < row_count; i++)
        output_remove(rows[i].job, rows[i].attempts);
    is_unlinking = false;
    store_wake(&emptying);
}

static void wake_waiters(void) {
    for (trash_waiter *waiter; (waiter = LIST_FIRST(&waiters));) {
        trash_stop_waiting(waiter);
        store_wake(waiter->op);
    }
}

static void take_next_rows(void *unused, int64_t forgotten) {
    (void)unused;
    static blocking_task unlinking = {.run = unlink_files};
    row_count -= (size_t)forgotten;
    if (!row_count && (row_count = store_trash_load(rows, STORE_LARGEST_STEP))) {
        is_unlinking = true;
        blocking_add(BLOCKING_FILES, &unlinking);
    } else if (row_count || database_files_have_free_pages()) {
        store_wake(&emptying);
    } else {
        database_files_enable_shrinking();
        if (!LIST_EMPTY(&waiters))
            database_files_shrink();
        wake_waiters();
    }
}

static void give_up_waiting(void *unused, int64_t step) {
    (void)unused;
    if (step < 4) /* no smaller one will be tried */
        wake_waiters();
}

static store_status forget_unlinked(store_op *op) {
    (void)op;
    if (is_unlinking)
        return STORE_PARKED;
    size_t step = store_step_size();
    size_t forgotten = MIN(row_count, step);
    for (size_t i = 1; i <= forgotten; i++)
        store_trash_remove(&rows[row_count - i]);
    store_on_rollback(give_up_waiting, NULL, (int64_t)step);
    store_after_commit(take_next_rows, NULL, (int64_t)forgotten);
    /* Output goes first, since moving pages may need the space. */
    if (!row_count && !store_trash_load(rows, 1) && database_files_have_free_pages())
        database_files_drop_free_pages(step);
    return STORE_PARKED;
}

void trash_empty(trash_waiter *waiter) {
    if (waiter && !waiter->is_listed) {
        waiter->is_listed = true;
        LIST_INSERT_HEAD(&waiters, waiter, link);
    }
    store_wake(&emptying);
}

void trash_stop_waiting(trash_waiter *waiter) {
    if (waiter->is_listed)
        LIST_REMOVE(waiter, link);
    waiter->is_listed = false;
}
