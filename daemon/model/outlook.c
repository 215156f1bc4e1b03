#include "daemon/model/outlook.h"

#include "daemon/model/demand.h"
#include "proto/base/memory.h"

resource_set outlook_wanted(const scheduler *self) {
    resource_set wanted = 0;
    const scheduler_pool *pool;
    LIST_FOREACH (pool, &self->contenders, contender_link)
        QUEUES_EACH (queue, pool)
            wanted |= lanes_wanted(&queue->lanes);
    return wanted;
}

static bool is_other_than(const ledger_entry *entry, void *other) {
    return entry != other;
}

void outlook_guess_next(scheduler *self, const scheduler_pool *pool, size_t most, task_queue *out) {
    ledger *book = &self->supplies.ledger;
    grant *latest = LIST_FIRST(&pool->grants);
    int64_t without_latest[RESOURCE_INDEXES];
    const int64_t *limits = book->available;
    if (latest && latest->held.holding_count) {
        ledger_suppose(book, is_other_than, &latest->held, without_latest);
        limits = without_latest;
    }
    const buffer *holder = latest ? &latest->demand : NO_DEMAND;
    size_t users = 0;
    QUEUES_EACH (queue, pool)
        users++;
    QUEUES_EACH (queue, pool) {
        if (queues_cap_on(self, pool, queue) && !(latest && latest->queue == queue))
            continue;
        task_queue own = {0};
        lanes_collect_next(&queue->lanes, limits, holder, pool->takes_turns ? most / users : most, &own);
        task_queue_keep_first(out, most, &own);
        task_queue_clear(&own);
    }
}

typedef struct {
    job_predicate *is_stuck;
    void *context;
} stuck_filter;

static bool is_of_stuck_job(const ledger_entry *entry, void *subject) {
    const stuck_filter *filter = subject;
    return filter->is_stuck(task_id(CONTAINER_OF(entry, grant, held)->task), filter->context);
}

static bool lacks_resources(scheduler *self, const scheduler_pool *pool, const buffer *demand, stuck_filter *filter) {
    ledger *book = &self->supplies.ledger;
    buffer needs = {0};
    int64_t amounts[RESOURCE_INDEXES];
    int64_t available[RESOURCE_INDEXES];
    queues_needs_of(pool, demand, &needs);
    resource_set wanted = ledger_amounts(book, needs.data, amounts, book->count);
    buffer_free(&needs);
    if (!wanted || !amounts_fit(amounts, book->totals, book->count))
        return false;
    ledger_suppose(book, is_of_stuck_job, filter, available);
    return !amounts_fit(amounts, available, book->count);
}

/* It asks the caps about books in which only the stuck jobs run. */
static bool is_capped(const scheduler *self, const scheduler_pool *pool, const user_queue *queue,
                      stuck_filter *filter) {
    user_share share = {0};
    user_queue own = {.id = queue->id, .share = &share};
    scheduler supposed = {.most_for_each_user = self->most_for_each_user,
                          .most_for_all_users = self->most_for_all_users};
    GRANTS_EACH (each, self) {
        if (!is_of_stuck_job(&each->held, filter))
            continue;
        own.running += each->queue == queue && !each->held.lends_cpus;
        share.running += each->queue->id == queue->id;
        supposed.running_for_users += each->queue->id != DEMAND_OWNER;
    }
    return queues_cap_on(&supposed, pool, &own) != CAP_NONE;
}

static bool fill_batch(const scheduler *self, const char *batch, stuck_filter *filter) {
    int64_t places = lanes_batch_limits(&self->supplies, batch).most_running;
    GRANTS_EACH (each, self)
        places -= grant_is_in_batch(each, batch) && is_of_stuck_job(&each->held, filter);
    return places <= 0;
}

bool outlook_is_held_up_by(scheduler *self, const scheduler_pool *pool, const buffer *demand, job_predicate *is_stuck,
                           void *context) {
    stuck_filter filter = {is_stuck, context};
    DEMAND_EACH_LOCK (key, demand) {
        int64_t holder = lanes_lock_holder(&self->supplies, key);
        if (holder != UNSET && (demand_is_batch_key(key) ? fill_batch(self, key, &filter) : is_stuck(holder, context)))
            return true;
    }
    const user_queue *queue = queues_of_user(pool, demand_user(demand));
    return lacks_resources(self, pool, demand, &filter) ||
           (queue && queues_cap_on(self, pool, queue) && is_capped(self, pool, queue, &filter));
}
