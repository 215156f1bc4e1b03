#include "daemon/jobs/queueing.h"

#include "daemon/attempts/attempt.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "daemon/store/claims.h"
#include "daemon/store/job_rows.h"
#include "proto/base/memory.h"

typedef enum { TAKE_OUT, PUT_BACK, PUT_BACK_IN_LINE, DEMOTE } undo_action;

/* Only for a job that has a demand, so that undoing a plain one takes no memory. */
typedef struct {
    pool *home;
    undo_action action;
    buffer demand;
    int64_t uses;
} undo_order;

/* The jobs of a request are mostly alike, and then share one. */
static undo_order *latest_order;

static void undo(pool *home, undo_action action, task queued, const buffer *demand) {
    if (action == TAKE_OUT)
        attempts_withdraw(home, queued, demand);
    else if (action == DEMOTE)
        executor_demote(pool_executor(home), queued, demand);
    else
        executor_restore(pool_executor(home), queued, demand, action == PUT_BACK_IN_LINE);
}

static void take_out(void *home, int64_t queued) {
    undo(home, TAKE_OUT, (task)queued, NO_DEMAND);
}

static void put_back(void *home, int64_t queued) {
    undo(home, PUT_BACK, (task)queued, NO_DEMAND);
}

static void free_order(void *subject, int64_t unused) {
    (void)unused;
    latest_order = NULL;
    buffer_free(&((undo_order *)subject)->demand);
    free(subject);
}

static void follow_order(void *subject, int64_t queued) {
    undo_order *order = subject;
    undo(order->home, order->action, (task)queued, &order->demand);
    if (!--order->uses)
        free_order(subject, 0);
}

static void on_rollback(pool *home, undo_action action, task queued, const buffer *demand) {
    if (!demand->size && action <= PUT_BACK) {
        store_on_rollback(action == TAKE_OUT ? take_out : put_back, home, (int64_t)queued);
        return;
    }
    undo_order *order = latest_order;
    bool is_new = !order || order->home != home || order->action != action || order->demand.size != demand->size ||
                  (demand->size && memcmp(order->demand.data, demand->data, demand->size) != 0);
    if (is_new) {
        order = latest_order = memory_zeroed(sizeof *order);
        *order = (undo_order){.home = home, .action = action};
        buffer_add(&order->demand, demand->data, demand->size);
    }
    order->uses++;
    store_on_rollback(follow_order, order, (int64_t)queued);
    if (is_new)
        store_after_commit(free_order, order, 0);
}

static void uncount_rejection(void *home, int64_t unused) {
    (void)unused;
    executor_uncount_rejection(pool_executor(home));
}

submit_result queueing_offer(pool *home, const job_row *job, const buffer *demand, bool can_wait) {
    submit_result result = executor_offer(pool_executor(home), task_of_job(job), demand, can_wait);
    if (result != SUBMIT_ACCEPTED && result != SUBMIT_IN_LINE)
        return SUBMIT_NO_ROOM;
    on_rollback(home, TAKE_OUT, task_of_job(job), demand);
    return result;
}

submit_result queueing_offer_stored(const job_row *job) {
    buffer demand = {0};
    store_job_load_demand(job, &demand);
    resources_expect(demand_needs(&demand));
    submit_result result = queueing_offer(pools_find(job->pool), job, &demand, true);
    buffer_free(&demand);
    return result;
}

bool queueing_promote(pool *home, job_row *job) {
    task promoted = executor_promote(pool_executor(home));
    if (promoted == NO_TASK || !store_job_load(task_id(promoted), job))
        return false;
    buffer demand = {0};
    store_job_load_demand(job, &demand);
    on_rollback(home, DEMOTE, promoted, &demand);
    buffer_free(&demand);
    return true;
}

submit_result queueing_submit(pool *home, const job_row *job, const buffer *demand, int64_t *displaced) {
    removed_task dropped;
    submit_result result = executor_submit(pool_executor(home), task_of_job(job), demand, &dropped);
    if (result == SUBMIT_DISPLACED) {
        *displaced = task_id(dropped.task);
        attempts_drop(*displaced);
        on_rollback(home, PUT_BACK, dropped.task, &dropped.demand);
        pool_notify(home, POOL_MAY_HAVE_ROOM);
        buffer_free(&dropped.demand);
    }
    if (result == SUBMIT_ACCEPTED || result == SUBMIT_IN_LINE || result == SUBMIT_DISPLACED)
        on_rollback(home, TAKE_OUT, task_of_job(job), demand);
    if (submit_result_is_rejection(result))
        store_on_rollback(uncount_rejection, home, 0);
    return result;
}

bool queueing_withdraw(const job_row *job) {
    pool *home = pools_find(job->pool);
    buffer demand = {0};
    store_job_load_demand(job, &demand);
    bool is_withdrawn = attempts_withdraw(home, task_of_job(job), &demand);
    if (is_withdrawn) {
        on_rollback(home, job->waits_for == WAITS_FOR_TURN ? PUT_BACK_IN_LINE : PUT_BACK, task_of_job(job), &demand);
        pool_notify(home, POOL_MAY_HAVE_ROOM);
    }
    buffer_free(&demand);
    return is_withdrawn || !store_claim_exists(job->id);
}

void queueing_clear(pool *home) {
    for (removed_task removed; executor_remove_first(pool_executor(home), &removed); buffer_free(&removed.demand))
        on_rollback(home, PUT_BACK, removed.task, &removed.demand);
}
