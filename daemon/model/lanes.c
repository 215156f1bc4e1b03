#include "daemon/model/lanes.h"

#include "proto/base/memory.h"

#include <search.h>
#include <sys/param.h>

typedef struct lock {
    char *key;
    int64_t holders; /* above the limit only if adopted jobs had it so, or that was lowered */
    int64_t job;
    batch_limits limits; /* a job's own lock has room for one */
    bool is_starting;
    bool is_resting;
    bool is_held; /* it follows from the rest; see review_lock */
    lane_group_list groups;
    LIST_ENTRY(lock) resting_link;
} lock;

typedef struct lane_group {
    lane_node node;
    lanes *queue;
    lock *lock; /* or NULL */
    resource_set wanted;
    lane_node *lanes;
    LIST_ENTRY(lane_group) link;
    int64_t least[];
} lane_group;

static int compare_locks(const void *left, const void *right) {
    return strcmp(((const lock *)left)->key, ((const lock *)right)->key);
}

static lock *find_lock(const lane_supplies *supplies, const char *key) {
    lock **found = tfind(&(lock){.key = (char *)key}, &supplies->locks, compare_locks);
    return found ? *found : NULL;
}

static void free_lock_if_unused(lane_supplies *supplies, lock *self) {
    if (!self || self->holders || !LIST_EMPTY(&self->groups) ||
        (demand_is_batch_key(self->key) && (self->limits.most_running != UNBOUNDED || self->limits.start_interval)))
        return;
    tdelete(self, &supplies->locks, compare_locks);
    free(self->key);
    free(self);
}

static lock *find_held_lock(const lane_supplies *supplies, const buffer *demand) {
    DEMAND_EACH_LOCK (key, demand) {
        lock *found = find_lock(supplies, key);
        if (found && found->is_held)
            return found;
    }
    return NULL;
}

static lane_node **tree_of(const lane_group *group) {
    return group->lock && group->lock->is_held ? &group->queue->parked : &group->queue->open;
}

/* A group is out of its tree while it changes, and while it is empty. */
static void lift_group(lane_group *self) {
    if (self->lanes)
        lane_tree_remove(tree_of(self), &self->node, self->queue->width);
}

static void place_group(lane_group *self) {
    if (!self->lanes)
        return;
    self->node.head = lane_tree_first(self->lanes, &(lane_query){.before = NO_TASK})->head;
    self->node.own = self->lanes->all;
    lane_tree_insert(tree_of(self), &self->node, self->queue->width);
}

static lane_group *find_or_add_group(lanes *self, lock *under, resource_set wanted) {
    lane_group_list *list = under ? &under->groups : &self->unlocked;
    lane_group *group;
    LIST_FOREACH (group, list, link)
        if (group->queue == self && group->wanted == wanted)
            return group;
    group = memory_zeroed(sizeof *group + self->width * sizeof *group->least);
    *group = (lane_group){.node.all.least = group->least, .queue = self, .lock = under, .wanted = wanted};
    LIST_INSERT_HEAD(list, group, link);
    return group;
}

static void join_group(lane *self, lane_group *group) {
    task_queue_peek(&self->tasks, &self->node.head, 1);
    self->node.own.victim = task_queue_oldest_of_lowest_priority(&self->tasks);
    self->group = group;
    lift_group(group);
    lane_tree_insert(&group->lanes, &self->node, group->queue->width);
    place_group(group);
}

/* Returns the group, which may be empty now. */
static lane_group *leave_group(lane *self) {
    lane_group *group = self->group;
    lift_group(group);
    lane_tree_remove(&group->lanes, &self->node, group->queue->width);
    place_group(group);
    return group;
}

static void free_group_if_empty(lane_group *self) {
    if (self->lanes)
        return;
    LIST_REMOVE(self, link);
    free_lock_if_unused(self->queue->supplies, self->lock);
    free(self);
}

/* For a lane that has tasks, and is in no group. */
static void measure_and_join(lanes *self, lane *joining) {
    buffer needs = {0};
    needs_merge(&needs, self->defaults.data, demand_needs(&joining->demand));
    int64_t *amounts = memory_resize(joining->node.own.least, 2 * self->width, sizeof *amounts);
    resource_set wanted = ledger_amounts(&self->supplies->ledger, needs.data, amounts, self->width);
    joining->node.own = (lane_summary){.least = amounts, .wanted = wanted, .lane_of_victim = joining};
    joining->node.all.least = amounts + self->width;
    join_group(joining, find_or_add_group(self, NULL, wanted));
    buffer_free(&needs);
}

static void take_out_of_group(const void *node, VISIT visit, void *unused) {
    (void)unused;
    if (visit == postorder || visit == leaf)
        free_group_if_empty(leave_group(*(lane *const *)node));
}

static void put_in_group(const void *node, VISIT visit, void *self) {
    if (visit == postorder || visit == leaf)
        measure_and_join(self, *(lane *const *)node);
}

void lanes_configure(lanes *self, const char *defaults) {
    twalk_r(self->by_demand, take_out_of_group, NULL);
    buffer copy = {0};
    needs_merge(&copy, NULL, defaults);
    buffer_free(&self->defaults);
    self->defaults = copy;
    self->width = MAX(self->supplies->ledger.count, 1);
    twalk_r(self->by_demand, put_in_group, self);
}

static void free_lane(void *subject) {
    lane *self = subject;
    free_group_if_empty(leave_group(self));
    task_queue_clear(&self->tasks);
    buffer_free(&self->demand);
    free(self->node.own.least);
    free(self);
}

void lanes_free(lanes *self) {
    tdestroy(self->by_demand, free_lane);
    buffer_free(&self->defaults);
}

static int compare_demands(const void *left, const void *right) {
    const buffer *a = left;
    const buffer *b = right;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size)
           : a->size          ? memcmp(a->data, b->data, a->size)
                              : 0;
}

lane *lanes_find(const lanes *self, const buffer *demand) {
    lane **found = tfind(demand, &self->by_demand, compare_demands);
    return found ? *found : NULL;
}

lane *lanes_add(lanes *self, task added, const buffer *demand) {
    lane *home = lanes_find(self, demand);
    self->size++;
    if (home) {
        task_queue_add(&home->tasks, added);
        if (added < home->node.head || task_is_dropped_before(added, home->node.own.victim))
            join_group(home, leave_group(home));
        return home;
    }
    home = memory_zeroed(sizeof *home);
    home->queue = self;
    if (demand->size)
        buffer_add(&home->demand, demand->data, demand->size);
    memory_check(tsearch(home, &self->by_demand, compare_demands));
    task_queue_add(&home->tasks, added);
    measure_and_join(self, home);
    return home;
}

bool lanes_remove(lanes *self, lane *from, task removed) {
    if (!task_queue_remove(&from->tasks, removed))
        return false;
    self->size--;
    if (!from->tasks.size) {
        tdelete(from, &self->by_demand, compare_demands);
        free_lane(from);
    } else if (removed == from->node.head || removed == from->node.own.victim) {
        join_group(from, leave_group(from));
    }
    return true;
}

resource_set lanes_wanted(const lanes *self) {
    return (self->open ? self->open->all.wanted : 0) | (self->parked ? self->parked->all.wanted : 0);
}

/* It lowers the query's `before` to what it finds. */
static lane *search(lane_node *groups, lane_query *query) {
    lane *best = NULL;
    LANE_TREE_EACH (group, groups, query) {
        lane_node *found = lane_tree_first(CONTAINER_OF(group, lane_group, node)->lanes, query);
        if (found) {
            best = CONTAINER_OF(found, lane, node);
            query->before = found->head;
        }
    }
    return best;
}

lane *lanes_first_unlocked(lanes *self, lane_query query) {
    query.width = self->width;
    for (task before = query.before;; query.before = before) {
        lane *found = search(self->open, &query);
        lock *held = found ? find_held_lock(self->supplies, &found->demand) : NULL;
        if (!held)
            return found;
        free_group_if_empty(leave_group(found));
        join_group(found, find_or_add_group(self, held, found->node.own.wanted));
    }
}

lane *lanes_first(const lanes *self, const int64_t *limits) {
    lane_query query = {.limits = limits, .before = NO_TASK, .width = self->width};
    lane *open = search(self->open, &query);
    lane *parked = search(self->parked, &query);
    return parked ? parked : open;
}

lane *lanes_find_victim(const lanes *self) {
    bool is_parked =
        !self->open || (self->parked && task_is_dropped_before(self->parked->all.victim, self->open->all.victim));
    return (is_parked ? self->parked : self->open)->all.lane_of_victim;
}

static void collect_group(const lane_group *group, lane_query *query, size_t most, task_queue *best) {
    LANE_TREE_EACH (each, group->lanes, query)
        query->before = task_queue_keep_first(best, most, &CONTAINER_OF(each, lane, node)->tasks);
}

static void collect(lane_node *groups, lane_query *query, size_t most, task_queue *best) {
    LANE_TREE_EACH (each, groups, query)
        collect_group(CONTAINER_OF(each, lane_group, node), query, most, best);
}

void lanes_collect_all(const lanes *self, size_t most, task_queue *best) {
    lane_query query = {.before = NO_TASK};
    collect(self->open, &query, most, best);
    collect(self->parked, &query, most, best);
}

static size_t count_before(lane_node *groups, const lane_query *query) {
    size_t count = 0;
    LANE_TREE_EACH (group, groups, query)
        LANE_TREE_EACH (each, CONTAINER_OF(group, lane_group, node)->lanes, query)
            count += task_queue_count_before(&CONTAINER_OF(each, lane, node)->tasks, query->before);
    return count;
}

size_t lanes_count_before(const lanes *self, task bound) {
    lane_query query = {.before = bound};
    return count_before(self->open, &query) + count_before(self->parked, &query);
}

void lanes_collect_next(const lanes *self, const int64_t *limits, const buffer *holder, size_t most, task_queue *best) {
    lane_query query = {.limits = limits, .before = NO_TASK, .width = self->width};
    collect(self->open, &query, most, best);
    DEMAND_EACH_LOCK (key, holder) {
        const lock *held = find_lock(self->supplies, key);
        for (const lane_group *group = held && held->is_held ? LIST_FIRST(&held->groups) : NULL; group;
             group = LIST_NEXT(group, link))
            if (group->queue == self)
                collect_group(group, &query, most, best);
    }
}

/* After any change of it. It may free the lock. */
static void review_lock(lane_supplies *supplies, lock *self) {
    bool is_held = self->holders >= self->limits.most_running || self->is_starting || self->is_resting;
    lane_group *group;
    if (is_held != self->is_held) {
        LIST_FOREACH (group, &self->groups, link)
            lift_group(group);
        self->is_held = is_held;
        LIST_FOREACH (group, &self->groups, link)
            place_group(group);
    }
    free_lock_if_unused(supplies, self);
}

static lock *find_or_add_lock(lane_supplies *supplies, const char *key) {
    lock *found = find_lock(supplies, key);
    if (found)
        return found;
    found = memory_zeroed(sizeof *found);
    *found = (lock){memory_string(key), .limits = {demand_is_batch_key(key) ? UNBOUNDED : 1, 0, UNSET}};
    memory_check(tsearch(found, &supplies->locks, compare_locks));
    return found;
}

void lanes_take_locks(lane_supplies *supplies, const buffer *demand, int64_t job) {
    DEMAND_EACH_LOCK (key, demand) {
        lock *taken = find_or_add_lock(supplies, key);
        taken->job = job;
        taken->holders++;
        review_lock(supplies, taken);
    }
}

void lanes_release_locks(lane_supplies *supplies, const buffer *demand) {
    DEMAND_EACH_LOCK (key, demand) {
        lock *held = find_lock(supplies, key);
        held->holders--;
        review_lock(supplies, held);
    }
}

int64_t lanes_lock_holder(const lane_supplies *supplies, const char *key) {
    const lock *found = find_lock(supplies, key);
    return found && found->is_held ? found->job : UNSET;
}

bool lanes_locks_are_free(const lane_supplies *supplies, const buffer *demand) {
    return !find_held_lock(supplies, demand);
}

batch_limits lanes_batch_limits(const lane_supplies *supplies, const char *key) {
    const lock *found = key ? find_lock(supplies, key) : NULL;
    return found ? found->limits : NO_BATCH_LIMITS;
}

int64_t lanes_batch_running(const lane_supplies *supplies, const char *key) {
    const lock *found = find_lock(supplies, key);
    return found ? found->holders : 0;
}

static void set_resting(lane_supplies *supplies, lock *self, bool is_resting) {
    if (is_resting && !self->is_resting)
        LIST_INSERT_HEAD(&supplies->resting, self, resting_link);
    if (!is_resting && self->is_resting)
        LIST_REMOVE(self, resting_link);
    self->is_resting = is_resting;
    review_lock(supplies, self);
}

void lanes_limit_batch(lane_supplies *supplies, const char *key, batch_limits limits) {
    lock *batch = find_or_add_lock(supplies, key);
    batch->limits = limits;
    batch->is_starting = batch->is_starting && limits.start_interval;
    set_resting(supplies, batch, limits.start_interval && limits.last_start != UNSET);
}

void lanes_begin_start(lane_supplies *supplies, const char *key) {
    lock *batch = find_lock(supplies, key);
    batch->is_starting = true;
    review_lock(supplies, batch);
}

void lanes_end_start(lane_supplies *supplies, const char *key, int64_t started_at) {
    lock *batch = find_lock(supplies, key);
    batch->is_starting = false;
    batch->limits.last_start = value_or(started_at, batch->limits.last_start);
    set_resting(supplies, batch, batch->is_resting || (batch->limits.start_interval && started_at != UNSET));
}

int64_t lanes_end_rests(lane_supplies *supplies, int64_t now) {
    int64_t next_end = UNBOUNDED;
    for (lock *each = LIST_FIRST(&supplies->resting), *next; each; each = next) {
        next = LIST_NEXT(each, resting_link);
        int64_t end = each->limits.last_start + each->limits.start_interval;
        if (end <= now)
            set_resting(supplies, each, false);
        else
            next_end = MIN(next_end, end);
    }
    return next_end;
}
