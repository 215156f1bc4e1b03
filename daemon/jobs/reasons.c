#include "daemon/jobs/reasons.h"

#include "daemon/jobs/drain.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "daemon/store/edges.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/store.h"
#include "proto/base/text.h"
#include "proto/needs.h"
#include "proto/phrases.h"

#include <inttypes.h>

static void explain_skip(buffer *out, const job_row *job) {
    int64_t id = store_edge_find(job->id, EDGE_BROKEN);
    job_row parent;
    if (store_job_is_unneeded(job))
        buffer_add_text(out, PHRASE_WAS_NOT_NEEDED);
    else if (id == UNSET)
        buffer_add_text(out, PHRASE_PARENT_HAD_FAILED);
    else if (store_job_load(id, &parent))
        buffer_format(out, PHRASE_PARENT_ENDED_AS, id, JOB_STATE_NAMES[parent.state]);
    else
        buffer_format(out, PHRASE_PARENT_DID_NOT_SUCCEED, id);
}

static void explain_parents(buffer *out, const job_row *job) {
    buffer parents = {0};
    store_edges_unfinished_parents(job->id, MOST_PARENTS_NAMED + 1, &parents);
    phrase_add_parents(out, (const int64_t *)(const void *)parents.data, parents.size / sizeof(int64_t));
    buffer_free(&parents);
}

/* What the scheduler knows, taken under its lock. */
typedef struct {
    buffer shortage; /* of resources or locks, in words */
    bool lacks_gpus;
    bool has_free_worker;
    user_cap cap;
    task ahead;      /* the task that it must let go first, or NO_TASK */
    buffer reserved; /* the resources that are kept for that one; empty if only the order is strict */
} hindrance;

static void add_shortage(buffer *out, const ledger *book, const need *wanted, bool is_for_good) {
    size_t index = ledger_index(book, wanted->name);
    int64_t there = (is_for_good ? book->totals : book->available)[index];
    phrase_add_shortage(out, wanted->name, wanted->amount, there, is_for_good ? "the machine" : NULL);
}

static void add_batch_limit(buffer *out, const lane_supplies *supplies, const char *key) {
    batch_limits limits = lanes_batch_limits(supplies, key);
    if (lanes_batch_running(supplies, key) >= limits.most_running)
        buffer_format(out, PHRASE_BATCH_IS_FULL, limits.most_running);
    else
        phrase_add_stagger(out, limits.start_interval / 1000);
}

static void find_shortage(hindrance *found, const scheduler *shared, executor *home, const buffer *demand) {
    const ledger *book = &shared->supplies.ledger;
    buffer needs = {0};
    queues_needs_of(executor_place(home), demand, &needs);
    found->lacks_gpus = needs_amount(needs.data, GPUS) > book->totals[ledger_index(book, GPUS)];
    NEEDS_EACH (each, needs.data)
        add_shortage(&found->shortage, book, &each, true);
    DEMAND_EACH_LOCK (key, demand) {
        int64_t holder = lanes_lock_holder(&shared->supplies, key);
        if (holder == UNSET || found->shortage.size)
            continue;
        if (demand_is_batch_key(key))
            add_batch_limit(&found->shortage, &shared->supplies, key);
        else
            buffer_format(&found->shortage, PHRASE_LOCK_IS_HELD, holder, demand_lock_name(key));
    }
    /* To whoever has asked for no cpus, busy workers are the plainer cause. */
    bool hides_cpus =
        !found->has_free_worker && executor_implies_cpu(home) && needs_amount(demand_needs(demand), CPUS) == UNSET;
    bool is_known = found->shortage.size > 0;
    NEEDS_EACH (each, needs.data)
        if (!is_known && !(hides_cpus && strcmp(each.name, CPUS) == 0))
            add_shortage(&found->shortage, book, &each, false);
    buffer_free(&needs);
}

static void find_task_ahead(hindrance *found, scheduler *shared, queued_task queued) {
    resource_set kept = 0;
    found->ahead = scheduler_find_bar(shared, queued, &kept);
    for (size_t index = 1; found->ahead != NO_TASK && index < RESOURCE_INDEXES; index++)
        if (kept & RESOURCE_BIT(index))
            buffer_format(&found->reserved, "%s%s", found->reserved.size ? " and " : "",
                          ledger_name(&shared->supplies.ledger, index));
    const lane *front = queued.pool->is_strict ? scheduler_front(shared, queued.pool) : NULL;
    if (found->ahead == NO_TASK && front && front->node.head != queued.task)
        found->ahead = front->node.head;
}

/* False if the job has left the queue. */
static bool ask_scheduler(hindrance *found, const job_row *job, executor *home) {
    buffer demand = {0};
    store_job_load_demand(job, &demand);
    scheduler *shared = executors_lock();
    queued_task queued;
    bool is_queued = queues_find(executor_place(home), task_of_job(job), &demand, &queued);
    if (is_queued) {
        found->has_free_worker = queued.pool->has_free_worker(queued.pool);
        found->cap = queues_cap_on(shared, queued.pool, turns_queue_of(queued.lane));
        find_shortage(found, shared, home, &demand);
        find_task_ahead(found, shared, queued);
    }
    executors_unlock();
    buffer_free(&demand);
    return is_queued;
}

static void name_job(buffer *out, task named, int64_t viewer) {
    job_row job;
    if (store_job_load(task_id(named), &job) && job.uid == viewer)
        buffer_format(out, "job %" PRId64, job.id);
    else
        buffer_add_text(out, PHRASE_ANOTHER_USERS_JOB);
}

static void explain_queued(buffer *out, const job_row *job, executor *home) {
    hindrance found = {0};
    if (!ask_scheduler(&found, job, home)) {
        buffer_add_text(out, PHRASE_ABOUT_TO_START);
    } else if (found.shortage.size) {
        buffer cause = {0};
        if (found.lacks_gpus)
            resources_explain_gpus(&cause);
        buffer_format(out, cause.size ? "%s: %s" : "%s", found.shortage.data, cause.data);
        buffer_free(&cause);
    } else if (found.cap == CAP_OF_POOL) {
        buffer_format(out, PHRASE_USER_IS_AT_POOLS_LIMIT, job->pool);
    } else if (found.cap) {
        buffer_format(out, PHRASE_USER_IS_AT_DAEMONS_LIMIT,
                      found.cap == CAP_FOR_EACH_USER ? "its user has" : "the users together have");
    } else if (!found.has_free_worker || found.ahead == NO_TASK) {
        buffer_format(out, PHRASE_NO_FREE_WORKER, job->pool);
    } else {
        name_job(out, found.ahead, job->uid);
        buffer_format(out, found.reserved.size ? PHRASE_HAS_BEEN_PASSED : " is first in pool %s",
                      found.reserved.size ? found.reserved.data : job->pool);
    }
    buffer_free(&found.shortage);
    buffer_free(&found.reserved);
}

static void explain_pool(buffer *out, const job_row *job) {
    const pool *home = pools_find(job->pool);
    if (pool_is_paused_by_user(home))
        buffer_format(out, PHRASE_POOL_IS_PAUSED, job->pool);
    else if (drain_has_begun())
        buffer_add_text(out, "the daemon is shutting down");
    else if (!store_has_disk_space())
        buffer_add_text(out, "the daemon's disk is full");
    else if (job->waits_for == WAITS_FOR_ROOM)
        buffer_format(out, "no free worker in pool %s, and no room in its queue", job->pool);
    else
        explain_queued(out, job, pool_executor(home));
}

json_t *reasons_describe(const job_row *job) {
    buffer text = {0};
    if (job->state == JOB_SKIPPED)
        explain_skip(&text, job);
    else if (job->paused && !job_state_has_ended(job->state))
        buffer_format(&text, PHRASE_IS_PAUSED, job->id);
    else if (job->waits_for == WAITS_FOR_JOBS)
        explain_parents(&text, job);
    else if (job->waits_for == WAITS_FOR_TIME)
        buffer_format(&text, PHRASE_WAITS_UNTIL, units_format_time(job->ready_at).text,
                      job_has_started(job) ? PHRASE_TO_BE_TRIED_AGAIN : "");
    else if (job->state == JOB_QUEUED || job->state == JOB_WAITING)
        explain_pool(&text, job);
    json_t *reason = text.size ? text_to_json_escaped(text.data) : json_null();
    buffer_free(&text);
    return reason;
}
