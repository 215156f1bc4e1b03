#include "daemon/jobs/lineup.h"

#include "daemon/os/accounts.h"
#include "daemon/pools/notice_pool.h"
#include "daemon/pools/pools.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/users.h"
#include "proto/base/id_tree.h"
#include "proto/base/text.h"
#include "proto/needs.h"

#include <sys/param.h>

typedef struct {
    task task;
    bool bars_others;
    size_t round;      /* how many of its user's tasks of this priority come before it; 0 without turns */
    size_t user_place; /* within a round */
    task merge_key;    /* the latest task up to here in its pool's order, since pools take the oldest first */
    size_t place;
    task age; /* among other users: that of the youngest up to it, had `first` moved none */
} entry;

typedef struct {
    entry *entries;
    size_t count;
    const id_set *only; /* or NULL */
    size_t limit;
} listing;

static int compare_sizes(size_t left, size_t right) {
    return (left > right) - (left < right);
}

static int by_order_in_pool(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    return a->bars_others != b->bars_others                   ? b->bars_others - a->bars_others
           : task_priority(a->task) != task_priority(b->task) ? task_priority(b->task) - task_priority(a->task)
           : a->round != b->round                             ? compare_sizes(a->round, b->round)
           : a->user_place != b->user_place                   ? compare_sizes(a->user_place, b->user_place)
           : a->age != b->age                                 ? compare_sizes(a->age, b->age)
                                                              : compare_sizes(a->task, b->task);
}

static int by_order_among_pools(const void *left, const void *right) {
    const entry *a = left;
    const entry *b = right;
    return a->merge_key != b->merge_key ? compare_sizes(a->merge_key, b->merge_key) : compare_sizes(a->place, b->place);
}

static void add_tasks_of(listing *self, scheduler *shared, executor *home, const user_queue *queue) {
    const scheduler_pool *place = executor_place(home);
    size_t user_place = 0;
    QUEUES_EACH (other, place)
        user_place += place->takes_turns && other != queue && turns_opens_round(other, queue);
    task_queue first = {0};
    lanes_collect_all(&queue->lanes, self->only || executor_line_size(home) ? SIZE_MAX : self->limit, &first);
    task *tasks = memory_resize(NULL, first.size, sizeof *tasks);
    size_t count = task_queue_peek(&first, tasks, first.size);
    task age = 0;
    for (size_t i = 0, round = 0, added = 0; i < count && added < self->limit; i++) {
        round = i && place->takes_turns && task_priority(tasks[i]) == task_priority(tasks[i - 1]) ? round + 1 : 0;
        age = MAX(age, shared->user_count > 1 ? task_without_first(tasks[i]) : tasks[i]);
        if ((self->only && !id_set_contains(self->only, task_id(tasks[i]))) || executor_has_in_line(home, tasks[i]))
            continue;
        self->entries = memory_grow(self->entries, self->count, sizeof(entry));
        self->entries[self->count++] =
            (entry){tasks[i], scheduler_bars_others(shared, tasks[i]), round, user_place, .age = age};
        added++;
    }
    free(tasks);
    task_queue_clear(&first);
}

static void add_pool(listing *self, executor *home, int64_t uid) {
    size_t start = self->count;
    scheduler *shared = executors_lock();
    QUEUES_EACH (queue, executor_place(home))
        if (uid == UNSET || queue->id == store_demand_user(uid))
            add_tasks_of(self, shared, home, queue);
    executors_unlock();
    if (self->count == start)
        return;
    qsort(self->entries + start, self->count - start, sizeof(entry), by_order_in_pool);
    self->count = MIN(self->count, start + self->limit);
    task latest = 0;
    for (size_t i = start; i < self->count; i++) {
        entry *each = &self->entries[i];
        each->merge_key = latest = each->bars_others ? 0 : MAX(latest, each->age);
        each->place = i;
    }
}

size_t lineup_list(const job_filter *filter, int64_t *ids, size_t limit) {
    id_set only = {0};
    job_filter queued = *filter;
    queued.states = STATE_BIT(JOB_QUEUED);
    if (filter->found)
        id_set_add_all(&only, filter->found);
    else if (filter->name)
        store_jobs_select(&queued, &only);
    else if (filter->batch)
        store_jobs_select_batch(filter->batch, &only);
    listing self = {.only = filter->found || filter->name || filter->batch ? &only : NULL, .limit = limit};
    POOLS_EACH (each)
        if (notice_pool_lets_see(each, filter->pool))
            add_pool(&self, pool_executor(each), filter->uid);
    if (self.count)
        qsort(self.entries, self.count, sizeof(entry), by_order_among_pools);
    size_t count = MIN(self.count, limit);
    for (size_t i = 0; i < count; i++)
        ids[i] = task_id(self.entries[i].task);
    free(self.entries);
    id_set_free(&only);
    return count;
}

int64_t lineup_position(const job_row *job) {
    if (job->state != JOB_QUEUED && job->waits_for != WAITS_FOR_TURN)
        return UNSET;
    buffer demand = {0};
    store_job_load_demand(job, &demand);
    scheduler_pool *place = executor_place(pool_executor(pools_find(job->pool)));
    queued_task queued;
    executors_lock();
    int64_t position =
        queues_find(place, task_of_job(job), &demand, &queued)
            ? 1 + (int64_t)turns_count_ahead(&place->queues, place->takes_turns, queued.lane, queued.task)
            : UNSET;
    executors_unlock();
    buffer_free(&demand);
    return position;
}

typedef struct {
    int64_t uid;
    int64_t running;
    int64_t queued;
    int64_t held[RESOURCE_INDEXES];
} user_load;

static user_load *load_of(void **loads, int64_t user) {
    int64_t uid = user == DEMAND_OWNER ? account_of_owner()->id : user;
    user_load *load = id_tree_find(loads, uid);
    if (!load) {
        load = memory_zeroed(sizeof *load);
        load->uid = uid;
        id_tree_add(loads, load);
    }
    return load;
}

static void count_pool(void **loads, const scheduler_pool *place) {
    QUEUES_EACH (queue, place)
        load_of(loads, queue->id)->queued += (int64_t)queue->lanes.size;
    const grant *each;
    LIST_FOREACH (each, &place->grants, link) {
        if (each->is_released)
            continue;
        user_load *load = load_of(loads, each->queue->id);
        load->running++;
        memcpy(load->held, each->queue->share->held, sizeof load->held);
    }
}

typedef struct {
    json_t *users;
    int64_t only;
    const ledger *book;
} description;

static void describe_load(const void *node, VISIT visit, void *subject) {
    const user_load *load = *(user_load *const *)node;
    const description *self = subject;
    if ((visit != postorder && visit != leaf) || value_or(self->only, load->uid) != load->uid)
        return;
    json_t *held = json_object();
    for (size_t index = 1; index < RESOURCE_INDEXES; index++)
        if (load->held[index])
            json_object_set_new(held, ledger_name(self->book, index), needs_amount_to_json(load->held[index]));
    json_array_append_new(self->users,
                          json_pack("{sIsIsIso}", "user", (json_int_t)load->uid, "running", (json_int_t)load->running,
                                    "queued", (json_int_t)load->queued, "held", held));
}

static void add_user(void *loads, const user_row *user) {
    if (user->bytes)
        load_of(loads, user->id);
}

json_t *lineup_describe_users(const char *only_pool, int64_t user, bool with_bytes) {
    void *loads = NULL;
    if (with_bytes)
        store_users_each(add_user, &loads);
    description self = {json_array(), user, &executors_lock()->supplies.ledger};
    POOLS_EACH (each)
        if (notice_pool_lets_see(each, only_pool))
            count_pool(&loads, executor_place(pool_executor(each)));
    twalk_r(loads, describe_load, &self);
    executors_unlock();
    tdestroy(loads, free);
    size_t index;
    json_t *described;
    json_array_foreach (self.users, index, described) {
        user_row row = store_user_load(json_integer_value(json_object_get(described, "user")));
        json_object_set_new(described, "user", text_to_json_escaped(row.name));
        if (with_bytes)
            json_object_set_new(described, "storedBytes", json_integer(row.bytes));
    }
    return self.users;
}
