#include "daemon/jobs/recovery.h"

#include "daemon/attempts/orphans.h"
#include "daemon/attempts/results.h"
#include "daemon/attempts/runner_discovery.h"
#include "daemon/jobs/attempt_records.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/os/log.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "daemon/store/grants.h"
#include "daemon/store/job_search.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/needs.h"

#include <sys/param.h>

/* A claim whose attempt does not run now. */
typedef struct {
    side_place place;      /* without a runner if no journal has it */
    attempt_result result; /* without an outcome if it never started */
    int64_t output_limit;
    buffer granted;
} settlement;

typedef struct {
    const journal_record *record;
    size_t runner;
} journal_entry;

/* What the runners tell, arranged so that no claim needs a look at all of them. */
typedef struct {
    discovered_runner *runners;
    journal_entry *entries; /* by job and attempt */
    size_t entry_count;
    json_t *damaged_pools; /* as keys */
    bool *is_adopted;
    lost_attempt *lost;
    size_t lost_count;
} findings;

static struct {
    settlement *settlements;
    size_t settlement_count;
    runner_link **runners; /* whose journals are the evidence, until the settlements are stored */
    size_t runner_count;
    int64_t *overflow; /* queued jobs that no longer fit their pool */
    size_t overflow_count;
} plan;

static void queue_again(job_row *job) {
    if (job->state == JOB_RUNNING)
        lifecycle_apply(job, JOB_EVENT_UNSTART);
    lifecycle_apply(job, JOB_EVENT_ADVANCE);
}

static store_status store_plan(store_op *op) {
    (void)op;
    job_row job;
    for (settlement *each = plan.settlements; each < plan.settlements + plan.settlement_count; each++) {
        store_claim_remove(each->place.job);
        if (!store_job_load(each->place.job, &job) || (job.state != JOB_QUEUED && job.state != JOB_RUNNING))
            continue;
        store_grant_save(job.id, each->place.attempt, &each->granted);
        if (each->result.outcome == UNSET)
            queue_again(&job);
        else
            attempt_records_add_result(&job, &each->result, &each->place);
    }
    for (size_t i = 0; i < plan.overflow_count; i++)
        if (store_job_load(plan.overflow[i], &job) && job.state == JOB_QUEUED)
            queue_again(&job);
    POOLS_EACH (each)
        pool_notify(each, POOL_MAY_HAVE_ROOM);
    return STORE_FINISHED;
}

static void forget_plan(store_op *op) {
    (void)op;
    for (size_t i = 0; i < plan.runner_count; i++)
        runner_link_free_slot(plan.runners[i], 0);
    for (size_t i = 0; i < plan.settlement_count; i++)
        buffer_free(&plan.settlements[i].granted);
    free(plan.runners);
    free(plan.settlements);
    free(plan.overflow);
}

static int compare_entries(const void *left, const void *right) {
    const journal_record *a = ((const journal_entry *)left)->record;
    const journal_record *b = ((const journal_entry *)right)->record;
    return a->job != b->job ? (a->job > b->job) - (a->job < b->job)
                            : (a->attempt > b->attempt) - (a->attempt < b->attempt);
}

static findings discover_and_index(void) {
    findings found = {.runners = runner_discovery_run(&plan.runner_count), .damaged_pools = json_object()};
    found.entries = memory_resize(NULL, plan.runner_count * JOURNAL_SLOTS, sizeof *found.entries);
    found.is_adopted = memory_zeroed(plan.runner_count * sizeof *found.is_adopted);
    for (size_t i = 0; i < plan.runner_count; i++) {
        const discovered_runner *runner = &found.runners[i];
        if (runner->is_damaged && runner->row.is_of_this_boot)
            json_object_set_new(found.damaged_pools, runner->row.pool, json_true());
        for (size_t slot = 0; slot < JOURNAL_SLOTS; slot++)
            if (runner->journal.slots[slot].kind != RECORD_EMPTY)
                found.entries[found.entry_count++] = (journal_entry){&runner->journal.slots[slot], i};
    }
    qsort(found.entries, found.entry_count, sizeof *found.entries, compare_entries);
    return found;
}

static const char *describe_interruption(const claim_row *claim, const journal_record *record) {
    if (!claim->is_of_this_boot)
        return "the machine restarted";
    if (record)
        return "its runner was killed";
    return claim->is_doubted ? "it may have run in the part of the database that was lost"
                             : "a runner's journal is damaged";
}

static side_place place_of(const discovered_runner *runner, const journal_record *record) {
    return runner_link_place(runner->row.id, (size_t)(record - runner->journal.slots), record->job, record->attempt);
}

/* False if it was granted something, and that is lost. */
static bool read_grant(const side_place *place, const journal_record *record, buffer *granted) {
    return !(record->flags & RECORD_HAS_GRANT) || side_file_read(place, SIDE_GRANT, granted);
}

static void adopt(const side_place *place, const journal_entry *entry, const job_row *job) {
    pool *home = pools_find(job->pool);
    buffer demand = {0};
    buffer granted = {0};
    store_job_load_demand(job, &demand);
    if (!read_grant(place, entry->record, &granted)) {
        log_message(LOG_WARNING,
                    "the record of what job %lld was granted is lost; until it ends, no job gets a device of a kind "
                    "that it needs",
                    (long long)job->id);
        needs_merge(&granted, pool_settings_of(home)->needs.data, demand_needs(&demand));
    }
    int64_t slot = (int64_t)(entry->record->flags >> RECORD_JOB_SLOT_SHIFT);
    char log_tag[LONGEST_NAME + 1];
    attempt_records_find_log_tag(job, log_tag);
    attempts_adopt(home, job, log_tag, entry->record, &(assignment){task_of_job(job), &demand, granted.data, slot},
                   plan.runners[entry->runner], place);
    buffer_free(&demand);
    buffer_free(&granted);
}

/* False if the attempt runs, and has been adopted. */
static bool settle_claim(findings *found, const claim_row *claim, const job_row *job, settlement *settled) {
    journal_entry wanted = {.record = &(journal_record){.job = claim->job, .attempt = claim->attempt}};
    const journal_entry *entry = bsearch(&wanted, found->entries, found->entry_count, sizeof wanted, compare_entries);
    const journal_record *record = entry ? entry->record : NULL;
    recovery_action action = recovery_rule_decide(&(attempt_evidence){
        .is_of_this_boot = claim->is_of_this_boot,
        .trace = result_trace_of(record),
        .runner_is_alive = entry && found->runners[entry->runner].fd >= 0,
        .journal_is_damaged = claim->is_doubted || json_object_get(found->damaged_pools, job->pool)});
    if (entry)
        settled->place = place_of(&found->runners[entry->runner], record);
    if (entry && action == RECOVERY_ADOPT) {
        adopt(&settled->place, entry, job);
        found->is_adopted[entry->runner] = true;
        return false;
    }
    if (entry)
        read_grant(&settled->place, record, &settled->granted);
    if (action == RECOVERY_KILL_AND_INTERRUPT) {
        found->lost = memory_grow(found->lost, found->lost_count, sizeof *found->lost);
        found->lost[found->lost_count++] = (lost_attempt){claim->job, claim->attempt, .record = record};
    }
    if (action == RECOVERY_RECORD) {
        settled->result = result_from_record(record);
    } else if (action != RECOVERY_QUEUE_AGAIN) {
        settled->result = result_without_record(JOB_INTERRUPTED, clock_wall_ms(), describe_interruption(claim, record));
        settled->result.started_at = record ? record->started_at_ms : job->last.started_at;
        settled->output_limit = job->output_limit;
        log_message(LOG_WARNING, "job %lld is interrupted: %s", (long long)job->id, settled->result.error);
    }
    return true;
}

static void settle_claims(void) {
    findings found = discover_and_index();
    plan.runners = memory_resize(NULL, plan.runner_count, sizeof(runner_link *));
    for (size_t i = 0; i < plan.runner_count; i++) {
        plan.runners[i] = runner_link_recover(found.runners[i].row.id, found.runners[i].fd);
        runner_link_hold(plan.runners[i]);
    }
    size_t claim_count;
    claim_row *claims = store_claims_load(&claim_count);
    plan.settlements = memory_resize(NULL, claim_count, sizeof *plan.settlements);
    for (const claim_row *claim = claims; claim < claims + claim_count; claim++) {
        settlement settled = {{.job = claim->job, .attempt = claim->attempt}, NO_RESULT, 0, {0}};
        job_row job;
        bool is_open = store_job_load(claim->job, &job) && (job.state == JOB_QUEUED || job.state == JOB_RUNNING);
        if (!is_open || settle_claim(&found, claim, &job, &settled))
            plan.settlements[plan.settlement_count++] = settled;
    }
    orphans_kill(found.lost, found.lost_count);
    for (settlement *each = plan.settlements; each < plan.settlements + plan.settlement_count; each++)
        if (each->result.outcome == JOB_INTERRUPTED)
            result_salvage_output(&each->result, &each->place, each->output_limit);
    for (size_t i = 0; i < plan.runner_count; i++)
        if (!found.is_adopted[i])
            runner_link_close(plan.runners[i]);
    free(claims);
    free(found.runners);
    free(found.entries);
    free(found.is_adopted);
    free(found.lost);
    json_decref(found.damaged_pools);
}

static void load_queued(void *home, task queued, const buffer *demand) {
    if (demand->size)
        resources_expect(demand_needs(demand));
    submit_result result = executor_offer(pool_executor(home), queued, demand, false);
    if (result == SUBMIT_ACCEPTED || result == SUBMIT_IN_LINE)
        return;
    plan.overflow = memory_grow(plan.overflow, plan.overflow_count, sizeof *plan.overflow);
    plan.overflow[plan.overflow_count++] = task_id(queued);
}

static void load_lines(void) {
    id_set in_line = {0};
    store_jobs_select_awaiting_turn(&in_line);
    job_row job;
    ID_SET_EACH (id, &in_line) {
        buffer demand = {0};
        store_job_load(id, &job);
        store_job_load_demand(&job, &demand);
        resources_expect(demand_needs(&demand));
        executor_restore(pool_executor(pools_find(job.pool)), task_of_job(&job), &demand, true);
        buffer_free(&demand);
    }
    id_set_free(&in_line);
}

void recovery_run(void) {
    static store_op op = {.run = store_plan, .finished = forget_plan};
    settle_claims();
    POOLS_EACH (each)
        store_jobs_each_queued(pool_name(each), load_queued, each);
    load_lines();
    store_wake(&op);
    store_run_pending();
    pools_hold(HOLD_NOTHING);
}

int64_t recovery_doubt_jobs(int64_t highest_id) {
    id_set waiting = {0};
    store_jobs_select(&(job_filter){.states = STATE_BIT(JOB_WAITING), .uid = UNSET}, &waiting);
    job_row job;
    ID_SET_EACH (id, &waiting)
        if (id <= highest_id && store_job_load(id, &job))
            lifecycle_apply(&job, JOB_EVENT_DOUBT);
    id_set_free(&waiting);
    return store_claims_doubt(highest_id);
}
