#include "daemon/jobs/queueing.h"

#include "daemon/attempts/attempt.h"
#include "daemon/pools/pools.h"
#include "daemon/store/claims.h"

static void take_out(void *home, int64_t queued) {
    attempts_withdraw(home, (task)queued);
}

static void put_back(void *home, int64_t queued) {
    executor_restore(pool_executor(home), (task)queued);
}

static void uncount_rejection(void *home, int64_t unused) {
    (void)unused;
    executor_uncount_rejection(pool_executor(home));
}

static void note_removed(pool *home, task removed) {
    store_on_rollback(put_back, home, (int64_t)removed);
    pool_notify(home, POOL_MAY_HAVE_ROOM);
}

bool queueing_offer(const job_row *job) {
    pool *home = pools_find(job->pool);
    if (executor_offer(pool_executor(home), task_of_job(job)) != SUBMIT_ACCEPTED)
        return false;
    store_on_rollback(take_out, home, (int64_t)task_of_job(job));
    return true;
}

submit_result queueing_submit(const job_row *job, int64_t *displaced) {
    pool *home = pools_find(job->pool);
    task dropped;
    submit_result result = executor_submit(pool_executor(home), task_of_job(job), &dropped);
    if (result == SUBMIT_DISPLACED) {
        *displaced = task_id(dropped);
        attempts_drop(*displaced);
        note_removed(home, dropped);
    }
    if (result == SUBMIT_ACCEPTED || result == SUBMIT_DISPLACED)
        store_on_rollback(take_out, home, (int64_t)task_of_job(job));
    if (result != SUBMIT_ACCEPTED && result != SUBMIT_NO_ROOM)
        store_on_rollback(uncount_rejection, home, 0);
    return result;
}

bool queueing_withdraw(const job_row *job) {
    pool *home = pools_find(job->pool);
    if (!attempts_withdraw(home, task_of_job(job)))
        return !store_claim_exists(job->id);
    note_removed(home, task_of_job(job));
    return true;
}
