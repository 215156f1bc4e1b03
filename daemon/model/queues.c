#include "daemon/model/queues.h"

#include "daemon/model/demand.h"
#include "proto/base/id_tree.h"

void queues_add_pool(scheduler *self, scheduler_pool *pool) {
    buffer_add_text(&pool->defaults, "");
    pool->offer.task = NO_TASK;
    LIST_INSERT_HEAD(&self->pools, pool, link);
}

static void free_queue(void *queue) {
    lanes_free(&((user_queue *)queue)->lanes);
    free(queue);
}

void queues_remove_pool(scheduler_pool *pool) {
    if (pool->contends)
        LIST_REMOVE(pool, contender_link);
    LIST_REMOVE(pool, link);
    tdestroy(pool->queues_by_user, free_queue);
    buffer_free(&pool->defaults);
    free(pool->taken_slots);
}

void queues_free(scheduler *self) {
    tdestroy(self->shares, free);
    ledger_free(&self->supplies.ledger);
}

static void update_contention(scheduler *self, scheduler_pool *pool, bool has_demand) {
    bool contends = pool->size && (pool->contends || has_demand || pool->defaults.size);
    if (contends && !pool->contends)
        LIST_INSERT_HEAD(&self->contenders, pool, contender_link);
    if (!contends && pool->contends)
        LIST_REMOVE(pool, contender_link);
    pool->contends = contends;
}

static void configure_queue(const void *node, VISIT visit, void *defaults) {
    if (visit == postorder || visit == leaf)
        lanes_configure(&(*(user_queue *const *)node)->lanes, defaults);
}

void queues_configure(scheduler *self, scheduler_pool *pool, const char *defaults) {
    buffer copy = {0};
    needs_merge(&copy, NULL, defaults);
    buffer_free(&pool->defaults);
    pool->defaults = copy;
    twalk_r(pool->queues_by_user, configure_queue, copy.data);
    update_contention(self, pool, false);
}

user_queue *queues_of_user(const scheduler_pool *pool, int64_t user) {
    return id_tree_find(&pool->queues_by_user, user);
}

static user_queue *find_or_add_queue(scheduler *self, scheduler_pool *pool, int64_t user) {
    user_queue *queue = LIST_FIRST(&pool->queues);
    if ((queue && queue->id == user) || (queue = queues_of_user(pool, user)))
        return queue;
    user_share *share = id_tree_find(&self->shares, user);
    if (!share) {
        share = memory_zeroed(sizeof *share);
        share->id = user;
        id_tree_add(&self->shares, share);
        self->user_count++;
    }
    queue = memory_zeroed(sizeof *queue);
    *queue = (user_queue){.id = user, .share = share, .lanes.supplies = &self->supplies};
    lanes_configure(&queue->lanes, pool->defaults.data);
    id_tree_add(&pool->queues_by_user, queue);
    return queue;
}

queued_task queues_add(scheduler *self, scheduler_pool *pool, task added, const buffer *demand) {
    user_queue *queue = find_or_add_queue(self, pool, demand_user(demand));
    if (!queue->lanes.size)
        LIST_INSERT_HEAD(&pool->queues, queue, link);
    queued_task place = {pool, turns_add(queue, added, demand), added};
    pool->size++;
    update_contention(self, pool, demand->size > 0);
    return place;
}

void queues_remove(scheduler *self, queued_task removed) {
    user_queue *queue = turns_queue_of(removed.lane);
    turns_remove(queue, removed.lane, removed.task);
    if (!queue->lanes.size)
        LIST_REMOVE(queue, link);
    removed.pool->size--;
    update_contention(self, removed.pool, false);
}

bool queues_find(scheduler_pool *pool, task wanted, const buffer *demand, queued_task *out) {
    const user_queue *queue = queues_of_user(pool, demand_user(demand));
    *out = (queued_task){pool, queue ? lanes_find(&queue->lanes, demand) : NULL, wanted};
    return out->lane && task_queue_contains(&out->lane->tasks, wanted);
}

lane *queues_first(const scheduler_pool *pool, const int64_t *limits) {
    lane *first = NULL;
    QUEUES_EACH (queue, pool) {
        lane *own = lanes_first(&queue->lanes, limits);
        first = own && (!first || turns_is_older(own, own->node.head, first, first->node.head)) ? own : first;
    }
    return first;
}

void queues_needs_of(const scheduler_pool *pool, const buffer *demand, buffer *out) {
    needs_merge(out, pool->defaults.data, demand_needs(demand));
}

static bool has_reached(int64_t count, int64_t cap) {
    return cap && count >= cap;
}

user_cap queues_cap_on(const scheduler *self, const scheduler_pool *pool, const user_queue *queue) {
    return has_reached(queue->running, pool->most_for_each_user)            ? CAP_OF_POOL
           : queue->id == DEMAND_OWNER                                      ? CAP_NONE
           : has_reached(queue->share->running, self->most_for_each_user)   ? CAP_FOR_EACH_USER
           : has_reached(self->running_for_users, self->most_for_all_users) ? CAP_FOR_ALL_USERS
                                                                            : CAP_NONE;
}

static void mark_slot(scheduler_pool *pool, int64_t slot, bool is_taken) {
    if (!slot || (slot & BATCH_SLOT_MARK))
        return;
    size_t word = (size_t)(slot - 1) / 64;
    uint64_t bit = UINT64_C(1) << (slot - 1) % 64;
    for (; pool->slot_words <= word; pool->slot_words++) {
        pool->taken_slots = memory_grow(pool->taken_slots, pool->slot_words, sizeof bit);
        pool->taken_slots[pool->slot_words] = 0;
    }
    pool->taken_slots[word] = is_taken ? pool->taken_slots[word] | bit : pool->taken_slots[word] & ~bit;
}

static int64_t lowest_free_slot(const scheduler_pool *pool) {
    size_t word = 0;
    while (word < pool->slot_words && pool->taken_slots[word] == UINT64_MAX)
        word++;
    return (int64_t)word * 64 + 1 + (word < pool->slot_words ? __builtin_ctzll(~pool->taken_slots[word]) : 0);
}

/* Also a job that started before the batch had its limit keeps its number from the others. */
static int64_t lowest_free_batch_slot(const scheduler *self, const char *batch) {
    int64_t running = lanes_batch_running(&self->supplies, batch);
    bool *is_taken = memory_zeroed((size_t)running + 2);
    GRANTS_EACH (each, self)
        if (SLOT_NUMBER(each->slot) <= running && grant_is_in_batch(each, batch))
            is_taken[SLOT_NUMBER(each->slot)] = true;
    int64_t slot = 1;
    while (is_taken[slot])
        slot++;
    free(is_taken);
    return slot | BATCH_SLOT_MARK;
}

grant *queues_create_grant(scheduler *self, scheduler_pool *pool, task granted, const buffer *demand, int64_t slot) {
    user_queue *queue = find_or_add_queue(self, pool, demand_user(demand));
    grant *made = memory_zeroed(sizeof *made);
    *made = (grant){.held.tally = queue->share->held, .task = granted, .pool = pool, .queue = queue};
    if (demand->size)
        buffer_add(&made->demand, demand->data, demand->size);
    made->batch = demand_batch_key(&made->demand);
    batch_limits limits = lanes_batch_limits(&self->supplies, made->batch);
    made->is_paced = limits.start_interval && slot == UNSET;
    made->slot = slot != UNSET                      ? slot
                 : limits.most_running != UNBOUNDED ? lowest_free_batch_slot(self, made->batch)
                                                    : lowest_free_slot(pool);
    return made;
}

static void count_grant(scheduler *self, const grant *counted, int change) {
    counted->pool->running += change;
    counted->queue->running += counted->held.lends_cpus ? 0 : change;
    counted->queue->share->running += change;
    self->running_for_users += counted->queue->id == DEMAND_OWNER ? 0 : change;
    mark_slot(counted->pool, counted->slot, change > 0);
}

grant *queues_enter_grant(scheduler *self, grant *added) {
    added->queue->last_start = added->sequence = ++self->sequence;
    LIST_INSERT_HEAD(&added->pool->grants, added, link);
    lanes_take_locks(&self->supplies, &added->demand, task_id(added->task));
    if (added->is_paced)
        lanes_begin_start(&self->supplies, added->batch);
    count_grant(self, added, 1);
    return added;
}

void queues_note_start(scheduler *self, grant *started, int64_t time) {
    started->is_paced = false;
    lanes_end_start(&self->supplies, started->batch, time);
}

void queues_release(scheduler *self, grant *ended) {
    if (ended->is_released)
        return;
    ended->is_released = true;
    if (ended->is_paced)
        queues_note_start(self, ended, UNSET);
    ledger_release(&self->supplies.ledger, &ended->held);
    lanes_release_locks(&self->supplies, &ended->demand);
    count_grant(self, ended, -1);
}

void queues_finish(scheduler *self, grant *ended) {
    queues_release(self, ended);
    LIST_REMOVE(ended, link);
    buffer_free(&ended->held.text);
    buffer_free(&ended->demand);
    free(ended);
}

void queues_lend(scheduler *self, scheduler_pool *pool, int64_t job, bool lends) {
    grant *each = LIST_FIRST(&pool->grants);
    while (each && task_id(each->task) != job)
        each = LIST_NEXT(each, link);
    if (!each || each->is_released)
        return;
    count_grant(self, each, -1);
    ledger_lend_cpus(&self->supplies.ledger, &each->held, lends);
    count_grant(self, each, 1);
}
