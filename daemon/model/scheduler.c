#include "daemon/model/scheduler.h"

#include "daemon/model/demand.h"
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

static bool fits_within(const lane *of, const int64_t *limits) {
    return amounts_fit(of->node.own.least, limits, of->queue->width);
}

static void end_privilege(privilege *self) {
    LIST_REMOVE(self, link);
    free(self);
}

/* For when lanes may need something else than before. One that can never start must not keep its place from others. */
static void review_protections(scheduler *self) {
    PRIVILEGES_EACH (each, &self->protections) {
        each->checked_at = 0;
        each->protected_on &= wanted_by(each->of.lane);
        if (!each->protected_on || !fits_within(each->of.lane, ledger_of(self)->totals))
            end_privilege(each);
    }
}

void scheduler_configure(scheduler *self, const char *machine) {
    ledger_configure(ledger_of(self), machine);
    scheduler_pool *pool;
    LIST_FOREACH (pool, &self->pools, link)
        queues_configure(self, pool, pool->defaults.data);
    review_protections(self);
}

void scheduler_set_defaults(scheduler *self, scheduler_pool *pool, const char *needs) {
    if (strcmp(pool->defaults.data, needs ? needs : "") == 0)
        return;
    queues_configure(self, pool, needs);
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
    queues_remove_pool(pool);
}

void scheduler_remove(scheduler *self, queued_task removed) {
    end_privileges_of(self, removed.pool, removed.task);
    queues_remove(self, removed);
}

lane *scheduler_front(const scheduler *self, const scheduler_pool *pool) {
    return queues_first(pool, self->supplies.ledger.totals);
}

static bool is_allowed(const scheduler *self, const scheduler_pool *pool, const lane *of) {
    return !queues_cap_on(self, pool, turns_queue_of(of)) && lanes_locks_are_free(&self->supplies, &of->demand);
}

/* Whether only resources and workers could hold the lane back. */
static bool is_clear(const scheduler *self, const scheduler_pool *pool, const lane *of) {
    return !pool->is_paused && is_allowed(self, pool, of) && (!pool->is_strict || scheduler_front(self, pool) == of);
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
        protection->fits_beside_earlier = fits_within(protection->of.lane, available);
        protection->checked_at = ledger_of(self)->changes;
    }
    return protection->fits_beside_earlier;
}

bool scheduler_bars_others(scheduler *self, task queued) {
    PRIVILEGES_EACH (each, &self->protections)
        if (each->of.task == queued)
            return bars_others(self, each);
    return false;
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

static bool is_unhindered(scheduler *self, scheduler_pool *pool, lane *of) {
    resource_set shared;
    return of && fits_within(of, ledger_of(self)->available) && is_allowed(self, pool, of) &&
           scheduler_find_bar(self, (queued_task){pool, of, of->node.head}, &shared) == NO_TASK;
}

bool scheduler_may_start(scheduler *self, queued_task candidate) {
    scheduler_pool *pool = candidate.pool;
    return is_unhindered(self, pool, candidate.lane) &&
           (!pool->is_strict || is_unhindered(self, pool, scheduler_front(self, pool)));
}

static turn_rank rank_of(scheduler *self, queued_task ranked) {
    return ranked.lane && ranked.pool->takes_turns && self->user_count > 1
               ? turns_rank(ranked.lane, ranked.task, ledger_of(self), ranked.pool->running)
               : (turn_rank){.task = ranked.task, .queue = ranked.lane ? turns_queue_of(ranked.lane) : NULL};
}

static queued_task head_of(scheduler_pool *pool, lane *of) {
    return (queued_task){pool, of, of ? of->node.head : NO_TASK};
}

/* Both are of one pool, and either may be no task. */
static void keep_earlier(scheduler *self, queued_task *kept, queued_task other) {
    turn_rank of_kept = rank_of(self, *kept);
    turn_rank of_other = rank_of(self, other);
    if (turns_goes_before(&of_other, &of_kept))
        *kept = other;
}

static void offer_if_it_can_start(scheduler *self, queued_task candidate, resource_set barred) {
    scheduler_pool *pool = candidate.pool;
    if (candidate.lane && !(wanted_by(candidate.lane) & barred) && pool->has_free_worker(pool) &&
        fits_within(candidate.lane, ledger_of(self)->available) && is_clear(self, pool, candidate.lane))
        keep_earlier(self, &pool->offer, candidate);
}

static void complete_offer(scheduler *self, scheduler_pool *pool, resource_set barred) {
    if (!pool->size || pool->is_paused || !pool->has_free_worker(pool))
        return;
    if (pool->is_strict) {
        offer_if_it_can_start(self, head_of(pool, scheduler_front(self, pool)), barred);
        return;
    }
    int64_t limits[RESOURCE_INDEXES] = {0};
    for (size_t index = 1; index < ledger_of(self)->count; index++)
        limits[index] = barred & RESOURCE_BIT(index) ? 0 : ledger_of(self)->available[index];
    lane_query query = {.limits = limits, .before = NO_TASK};
    QUEUES_EACH (queue, pool)
        if (!queues_cap_on(self, pool, queue))
            keep_earlier(self, &pool->offer, head_of(pool, lanes_first_unlocked(&queue->lanes, query)));
}

/* Returns the resources from which all other tasks are barred. */
static resource_set offer_privileged(scheduler *self) {
    resource_set barred = 0;
    PRIVILEGES_EACH (each, &self->protections) {
        offer_if_it_can_start(self, head_of(each->of.pool, each->of.lane), barred);
        barred |= bars_others(self, each) ? wanted_by(each->of.lane) : 0;
    }
    for (privilege *each = barred ? LIST_FIRST(&self->awaited) : NULL; each; each = LIST_NEXT(each, link)) {
        scheduler_pool *pool = each->of.pool; /* in a strict one, it cannot start before those ahead of it */
        if (pool->contends)
            offer_if_it_can_start(self, pool->is_strict ? head_of(pool, scheduler_front(self, pool)) : each->of, 0);
    }
    return barred;
}

static void weigh_offer(scheduler *self, scheduler_pool *pool, resource_set barred, queued_task *best) {
    complete_offer(self, pool, barred);
    if (pool->offer.lane && (!best->lane || turns_is_older(pool->offer.lane, pool->offer.task, best->lane, best->task)))
        *best = pool->offer;
    pool->offer = head_of(pool, NULL);
}

bool scheduler_choose(scheduler *self, scheduler_pool *changed, queued_task *out) {
    *out = (queued_task){.task = NO_TASK};
    resource_set barred = offer_privileged(self);
    scheduler_pool *pool;
    LIST_FOREACH (pool, &self->contenders, contender_link)
        weigh_offer(self, pool, barred, out);
    if (changed && !changed->contends)
        weigh_offer(self, changed, barred, out);
    return out->task != NO_TASK;
}

/* The pool's first head before this task that wants the resource, and that only resources or workers hold back. */
static queued_task find_waiting(scheduler *self, scheduler_pool *pool, resource_set resource, task before) {
    queued_task first = head_of(pool, pool->is_strict ? scheduler_front(self, pool) : NULL);
    if (pool->is_strict)
        return first.task < before && (wanted_by(first.lane) & resource) && is_clear(self, pool, first.lane)
                   ? first
                   : head_of(pool, NULL);
    lane_query query = {ledger_of(self)->totals, resource, .before = before};
    QUEUES_EACH (queue, pool)
        if (!queues_cap_on(self, pool, queue))
            keep_earlier(self, &first, head_of(pool, lanes_first_unlocked(&queue->lanes, query)));
    return first;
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
static void note_passing_in(scheduler *self, scheduler_pool *pool, resource_set resource,
                            const scheduler_pool *of_passer, const turn_rank *passer) {
    task before = pool == of_passer ? NO_TASK : task_without_first(passer->task);
    PRIVILEGES_EACH (each, &self->protections) {
        task first_of_its_priority = task_first_of_priority(each->of.task);
        if (each->of.pool == pool && (each->protected_on & resource) && first_of_its_priority < before &&
            is_clear(self, pool, each->of.lane))
            before = first_of_its_priority;
    }
    queued_task waiting = find_waiting(self, pool, resource, before);
    turn_rank rank = rank_of(self, waiting);
    if (waiting.lane && (pool != of_passer || turns_goes_before(&rank, passer)))
        protect(self, waiting, resource);
}

static void note_passing(scheduler *self, const scheduler_pool *of_passer, const turn_rank *passer,
                         resource_set wanted) {
    for (scheduler_pool *pool = wanted ? LIST_FIRST(&self->contenders) : NULL; pool;
         pool = LIST_NEXT(pool, contender_link)) {
        resource_set shared = 0;
        QUEUES_EACH (queue, pool)
            shared |= pool->is_paused ? 0 : wanted & lanes_wanted(&queue->lanes);
        for (; shared; shared &= shared - 1)
            note_passing_in(self, pool, shared & -shared, of_passer, passer);
    }
}

grant *scheduler_start(scheduler *self, queued_task started) {
    scheduler_pool *pool = started.pool;
    grant *made = queues_create_grant(self, pool, started.task, &started.lane->demand, UNSET);
    resource_set wanted = wanted_by(started.lane);
    turn_rank rank = rank_of(self, started);
    scheduler_remove(self, started);
    note_passing(self, pool, &rank, wanted);
    if (*demand_needs(&made->demand) || pool->defaults.size) {
        buffer needs = {0};
        queues_needs_of(pool, &made->demand, &needs);
        ledger_take(ledger_of(self), needs.data, &made->held);
        buffer_free(&needs);
    }
    return queues_enter_grant(self, made);
}

grant *scheduler_adopt(scheduler *self, scheduler_pool *pool, task adopted, const buffer *demand, const char *granted,
                       int64_t slot) {
    grant *made = queues_create_grant(self, pool, adopted, demand, slot);
    ledger_restore(ledger_of(self), granted, &made->held);
    return queues_enter_grant(self, made);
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
