#include "daemon/model/scheduler.h"

#include "proto/base/memory.h"

/* A task that is protected, or that a running job waits for. It ends when the task leaves its queue. */
typedef struct privilege {
    queued_task of;
    /* For a protection. */
    resource_set protected_on;
    uint64_t since;
    bool fits_beside_earlier; /* as of this count of the ledger's changes */
    uint64_t checked_at;
    LIST_ENTRY(privilege) link;
} privilege;

#define PRIVILEGES_EACH(each, list)                                                                                    \
    for (privilege * (each) = LIST_FIRST(list), *next; (each) && (next = LIST_NEXT(each, link), true); (each) = next)

static ledger *ledger_of(scheduler *self) {
    return &self->supplies.ledger;
}

static resource_set wanted_by(const lane *of) {
    return of->node.own.wanted;
}

static void end_privilege(privilege *self) {
    LIST_REMOVE(self, link);
    free(self);
}

static void update_contention(scheduler *self, scheduler_pool *pool, bool has_demand) {
    bool contends = pool->queue.size && (pool->contends || has_demand || pool->queue.defaults.size);
    if (contends && !pool->contends)
        LIST_INSERT_HEAD(&self->contenders, pool, contender_link);
    if (!contends && pool->contends)
        LIST_REMOVE(pool, contender_link);
    pool->contends = contends;
}

/* For when lanes may need something else than before. One that can never start must not keep its place from others. */
static void review_protections(scheduler *self) {
    PRIVILEGES_EACH (each, &self->protections) {
        each->checked_at = 0;
        each->protected_on &= wanted_by(each->of.lane);
        if (!each->protected_on ||
            !amounts_fit(each->of.lane->node.own.least, ledger_of(self)->totals, each->of.pool->queue.width))
            end_privilege(each);
    }
}

void scheduler_configure(scheduler *self, const char *machine) {
    ledger_configure(ledger_of(self), machine);
    scheduler_pool *pool;
    LIST_FOREACH (pool, &self->pools, link)
        lanes_configure(&pool->queue, pool->queue.defaults.data);
    review_protections(self);
}

void scheduler_add_pool(scheduler *self, scheduler_pool *pool) {
    pool->queue.supplies = &self->supplies;
    lanes_configure(&pool->queue, NULL);
    LIST_INSERT_HEAD(&self->pools, pool, link);
}

void scheduler_set_defaults(scheduler *self, scheduler_pool *pool, const char *needs) {
    if (strcmp(pool->queue.defaults.data, needs ? needs : "") == 0)
        return;
    lanes_configure(&pool->queue, needs);
    update_contention(self, pool, false);
    review_protections(self);
}

/* NO_TASK ends all of the pool's. */
static void end_privileges_of(scheduler *self, const scheduler_pool *pool, task leaving) {
    PRIVILEGES_EACH (each, &self->protections)
        if (each->of.pool == pool && (leaving == NO_TASK || each->of.task == leaving))
            end_privilege(each);
    PRIVILEGES_EACH (each, &self->awaited)
        if (each->of.pool == pool && (leaving == NO_TASK || each->of.task == leaving))
            end_privilege(each);
}

void scheduler_remove_pool(scheduler *self, scheduler_pool *pool) {
    end_privileges_of(self, pool, NO_TASK);
    if (pool->contends)
        LIST_REMOVE(pool, contender_link);
    LIST_REMOVE(pool, link);
    lanes_free(&pool->queue);
    free(pool->taken_slots);
}

queued_task scheduler_add(scheduler *self, scheduler_pool *pool, task added, const buffer *demand) {
    queued_task place = {pool, lanes_add(&pool->queue, added, demand), added};
    update_contention(self, pool, demand->size > 0);
    return place;
}

bool scheduler_find(scheduler_pool *pool, task wanted, const buffer *demand, queued_task *out) {
    *out = (queued_task){pool, lanes_find(&pool->queue, demand), wanted};
    return out->lane && task_queue_contains(&out->lane->tasks, wanted);
}

void scheduler_remove(scheduler *self, queued_task removed) {
    end_privileges_of(self, removed.pool, removed.task);
    lanes_remove(&removed.pool->queue, removed.lane, removed.task);
    update_contention(self, removed.pool, false);
}

resource_set scheduler_wanted(const scheduler *self) {
    resource_set wanted = 0;
    const scheduler_pool *pool;
    LIST_FOREACH (pool, &self->contenders, contender_link)
        wanted |= lanes_wanted(&pool->queue);
    return wanted;
}

lane *scheduler_front(const scheduler *self, const scheduler_pool *pool) {
    return lanes_first(&pool->queue, self->supplies.ledger.totals);
}

/* Whether only resources and workers could hold the lane back. */
static bool is_clear(const scheduler *self, const scheduler_pool *pool, const lane *of) {
    return !pool->is_paused && lanes_locks_are_free(&self->supplies, &of->demand) &&
           (!pool->is_strict || scheduler_front(self, pool) == of);
}

static bool started_earlier(const ledger_entry *entry, void *protection) {
    return CONTAINER_OF(entry, grant, held)->sequence < ((const privilege *)protection)->since;
}

static bool bars_others(scheduler *self, privilege *protection) {
    const scheduler_pool *pool = protection->of.pool;
    const grant *latest = LIST_FIRST(&pool->grants);
    if (!is_clear(self, pool, protection->of.lane) ||
        !((latest && latest->sequence > protection->since) || pool->has_free_worker(pool)))
        return false;
    if (protection->checked_at != ledger_of(self)->changes) {
        int64_t available[RESOURCE_INDEXES];
        ledger_suppose(ledger_of(self), started_earlier, protection, available);
        protection->fits_beside_earlier =
            amounts_fit(protection->of.lane->node.own.least, available, pool->queue.width);
        protection->checked_at = ledger_of(self)->changes;
    }
    return protection->fits_beside_earlier;
}

task scheduler_find_bar(scheduler *self, queued_task barred, resource_set *shared) {
    PRIVILEGES_EACH (each, &self->protections) {
        if (each->of.lane == barred.lane)
            break;
        *shared = wanted_by(each->of.lane) & wanted_by(barred.lane);
        if (*shared && bars_others(self, each))
            return each->of.task;
    }
    return NO_TASK;
}

static bool fits_now(scheduler *self, const scheduler_pool *pool, const lane *of) {
    return amounts_fit(of->node.own.least, ledger_of(self)->available, pool->queue.width);
}

static bool is_unhindered(scheduler *self, scheduler_pool *pool, lane *of) {
    resource_set shared;
    return fits_now(self, pool, of) && lanes_locks_are_free(&self->supplies, &of->demand) &&
           scheduler_find_bar(self, (queued_task){pool, of, of->node.head}, &shared) == NO_TASK;
}

bool scheduler_may_start(scheduler *self, queued_task candidate) {
    scheduler_pool *pool = candidate.pool;
    return is_unhindered(self, pool, candidate.lane) &&
           (!pool->is_strict || is_unhindered(self, pool, scheduler_front(self, pool)));
}

static void consider(scheduler *self, queued_task candidate, resource_set barred, queued_task *best) {
    const scheduler_pool *pool = candidate.pool;
    if (candidate.task < best->task && !(wanted_by(candidate.lane) & barred) && pool->has_free_worker(pool) &&
        fits_now(self, pool, candidate.lane) && is_clear(self, pool, candidate.lane))
        *best = candidate;
}

static void consider_head(scheduler *self, scheduler_pool *pool, lane *of, resource_set barred, queued_task *best) {
    if (of)
        consider(self, (queued_task){pool, of, of->node.head}, barred, best);
}

static void consider_pool(scheduler *self, scheduler_pool *pool, resource_set barred, queued_task *best) {
    if (!pool->queue.size || pool->is_paused || !pool->has_free_worker(pool))
        return;
    if (pool->is_strict) {
        consider_head(self, pool, scheduler_front(self, pool), barred, best);
        return;
    }
    int64_t limits[RESOURCE_INDEXES];
    for (size_t index = 0; index < pool->queue.width; index++)
        limits[index] = barred & RESOURCE_BIT(index) ? 0 : ledger_of(self)->available[index];
    lane *first = lanes_first_unlocked(&pool->queue, (lane_query){.limits = limits, .before = best->task});
    if (first)
        *best = (queued_task){pool, first, first->node.head};
}

bool scheduler_choose(scheduler *self, scheduler_pool *changed, queued_task *out) {
    *out = (queued_task){.task = NO_TASK};
    resource_set barred = 0;
    PRIVILEGES_EACH (each, &self->protections) {
        consider_head(self, each->of.pool, each->of.lane, barred, out);
        barred |= bars_others(self, each) ? wanted_by(each->of.lane) : 0;
    }
    for (privilege *each = barred ? LIST_FIRST(&self->awaited) : NULL; each; each = LIST_NEXT(each, link)) {
        if (each->of.pool->is_strict) /* it cannot start before those ahead of it */
            consider_head(self, each->of.pool, scheduler_front(self, each->of.pool), 0, out);
        else
            consider(self, each->of, 0, out);
    }
    scheduler_pool *pool;
    LIST_FOREACH (pool, &self->contenders, contender_link)
        consider_pool(self, pool, barred, out);
    if (changed && !changed->contends)
        consider_pool(self, changed, barred, out);
    return out->task != NO_TASK;
}

/* The first lane before this task that wants the resource, and that only resources or workers hold back. */
static lane *find_passed(scheduler *self, scheduler_pool *pool, resource_set resource, task before) {
    if (!pool->is_strict)
        return lanes_first_unlocked(&pool->queue, (lane_query){ledger_of(self)->totals, resource, .before = before});
    lane *front = scheduler_front(self, pool);
    return front && front->node.head < before && (wanted_by(front) & resource) && is_clear(self, pool, front) ? front
                                                                                                              : NULL;
}

/* It takes the place of its pool's protected task on that resource, and of any with a lower priority. */
static void protect(scheduler *self, queued_task passed, resource_set resource) {
    privilege *own = NULL;
    privilege *last = NULL;
    PRIVILEGES_EACH (each, &self->protections) {
        if (each->of.task == passed.task)
            own = each;
        else if (each->of.pool == passed.pool || task_priority(each->of.task) < task_priority(passed.task))
            each->protected_on &= ~resource;
        if (each->protected_on || each == own)
            last = each;
        else
            end_privilege(each);
    }
    if (!own) {
        own = memory_zeroed(sizeof *own);
        *own = (privilege){.of = passed, .since = ++self->sequence};
        if (last)
            LIST_INSERT_AFTER(last, own, link);
        else
            LIST_INSERT_HEAD(&self->protections, own, link);
    }
    own->protected_on |= resource;
}

/* One that something else holds back just now keeps its place only until another task is passed. */
static void note_passing_in(scheduler *self, scheduler_pool *pool, resource_set resource, task passer) {
    task before = passer;
    PRIVILEGES_EACH (each, &self->protections) {
        task first_of_its_priority = task_first_of_priority(each->of.task);
        if (each->of.pool == pool && (each->protected_on & resource) && first_of_its_priority < before &&
            is_clear(self, pool, each->of.lane))
            before = first_of_its_priority;
    }
    lane *passed = find_passed(self, pool, resource, before);
    if (passed)
        protect(self, (queued_task){pool, passed, passed->node.head}, resource);
}

static void note_passing(scheduler *self, task passer, resource_set wanted) {
    for (scheduler_pool *pool = wanted ? LIST_FIRST(&self->contenders) : NULL; pool;
         pool = LIST_NEXT(pool, contender_link))
        for (resource_set shared = pool->is_paused ? 0 : wanted & lanes_wanted(&pool->queue); shared;
             shared &= shared - 1)
            note_passing_in(self, pool, shared & -shared, passer);
}

static void mark_slot(scheduler_pool *pool, int64_t slot, bool is_taken) {
    if (!slot)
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

static grant *create_grant(scheduler_pool *pool, task granted, const buffer *demand, int64_t slot) {
    grant *self = memory_zeroed(sizeof *self);
    *self = (grant){.task = granted, .slot = slot, .pool = pool};
    if (demand->size)
        buffer_add(&self->demand, demand->data, demand->size);
    mark_slot(pool, slot, true);
    return self;
}

static grant *enter_grant(scheduler *self, grant *added) {
    added->sequence = ++self->sequence;
    LIST_INSERT_HEAD(&added->pool->grants, added, link);
    lanes_take_locks(&self->supplies, &added->demand, task_id(added->task));
    return added;
}

grant *scheduler_start(scheduler *self, queued_task started) {
    scheduler_pool *pool = started.pool;
    grant *made = create_grant(pool, started.task, &started.lane->demand, lowest_free_slot(pool));
    resource_set wanted = wanted_by(started.lane);
    scheduler_remove(self, started);
    note_passing(self, started.task, wanted);
    if (made->demand.size || pool->queue.defaults.size) {
        buffer needs = {0};
        lanes_needs_of(&pool->queue, &made->demand, &needs);
        ledger_take(ledger_of(self), needs.data, &made->held);
        buffer_free(&needs);
    }
    return enter_grant(self, made);
}

grant *scheduler_adopt(scheduler *self, scheduler_pool *pool, task adopted, const buffer *demand, const char *granted,
                       int64_t slot) {
    grant *made = create_grant(pool, adopted, demand, slot);
    ledger_restore(ledger_of(self), granted, &made->held);
    return enter_grant(self, made);
}

void scheduler_release(scheduler *self, grant *ended) {
    if (ended->is_released)
        return;
    ended->is_released = true;
    ledger_release(ledger_of(self), &ended->held);
    lanes_release_locks(&self->supplies, &ended->demand);
    mark_slot(ended->pool, ended->slot, false);
}

void scheduler_finish(scheduler *self, grant *ended) {
    scheduler_release(self, ended);
    LIST_REMOVE(ended, link);
    buffer_free(&ended->held.text);
    buffer_free(&ended->demand);
    free(ended);
}

void scheduler_lend_cpus(scheduler *self, scheduler_pool *pool, int64_t job, bool lends) {
    grant *each = LIST_FIRST(&pool->grants);
    while (each && task_id(each->task) != job)
        each = LIST_NEXT(each, link);
    if (each)
        ledger_lend_cpus(ledger_of(self), &each->held, lends);
}

void scheduler_forget_awaited(scheduler *self) {
    PRIVILEGES_EACH (each, &self->awaited)
        end_privilege(each);
}

void scheduler_add_awaited(scheduler *self, queued_task awaited) {
    privilege *added = memory_zeroed(sizeof *added);
    added->of = awaited;
    LIST_INSERT_HEAD(&self->awaited, added, link);
}

static bool is_other_than(const ledger_entry *entry, void *other) {
    return entry != other;
}

void scheduler_guess_next(scheduler *self, const scheduler_pool *pool, size_t most, task_queue *out) {
    grant *latest = LIST_FIRST(&pool->grants);
    int64_t without_latest[RESOURCE_INDEXES];
    const int64_t *limits = ledger_of(self)->available;
    if (latest && latest->held.holding_count) {
        ledger_suppose(ledger_of(self), is_other_than, &latest->held, without_latest);
        limits = without_latest;
    }
    lanes_collect_next(&pool->queue, limits, latest ? &latest->demand : NO_DEMAND, most, out);
}

typedef struct {
    job_predicate *is_stuck;
    void *context;
} stuck_filter;

static bool is_of_stuck_job(const ledger_entry *entry, void *subject) {
    const stuck_filter *filter = subject;
    return filter->is_stuck(task_id(CONTAINER_OF(entry, grant, held)->task), filter->context);
}

bool scheduler_is_held_up_by(scheduler *self, const scheduler_pool *pool, const buffer *demand, job_predicate *is_stuck,
                             void *context) {
    DEMAND_EACH_LOCK (key, demand) {
        int64_t holder = lanes_lock_holder(&self->supplies, key);
        if (holder != UNSET && is_stuck(holder, context))
            return true;
    }
    buffer needs = {0};
    int64_t amounts[RESOURCE_INDEXES];
    int64_t available[RESOURCE_INDEXES];
    size_t width = pool->queue.width;
    lanes_needs_of(&pool->queue, demand, &needs);
    resource_set wanted = ledger_amounts(ledger_of(self), needs.data, amounts, width);
    buffer_free(&needs);
    if (!wanted || !amounts_fit(amounts, ledger_of(self)->totals, width))
        return false;
    ledger_suppose(ledger_of(self), is_of_stuck_job, &(stuck_filter){is_stuck, context}, available);
    return !amounts_fit(amounts, available, width);
}
