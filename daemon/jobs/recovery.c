#include "daemon/jobs/recovery.h"

#include "daemon/jobs/attempts.h"
#include "daemon/jobs/children.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/survey.h"
#include "daemon/jobs/verdict.h"
#include "daemon/jobs/worker.h"
#include "daemon/log.h"
#include "daemon/store/job_search.h"
#include "proto/memory.h"

/* A claim whose attempt does not run now. */
typedef struct {
    int64_t job;
    int64_t attempt;
    attempt_result result; /* without an outcome if it never started */
} settlement;

static struct {
    settlement *settlements;
    size_t settlement_count;
    runner_link **runners; /* whose journals are the evidence, until the settlements are stored */
    size_t runner_count;
    int64_t *overflow; /* queued jobs that no longer fit their pool */
    size_t overflow_count;
} plan;

static void queue_again(job_row *job) {
    lifecycle_mark_unstarted(job);
    if (job->state == JOB_QUEUED)
        lifecycle_advance(job);
    if (job->cancel_requested && !job_state_has_ended(job->state))
        lifecycle_cancel(job);
}

static store_verdict store_plan(store_op *op) {
    (void)op;
    job_row job;
    for (const settlement *each = plan.settlements; each < plan.settlements + plan.settlement_count; each++) {
        store_claim_remove(each->job);
        if (!store_job_load(each->job, &job) || (job.state != JOB_QUEUED && job.state != JOB_RUNNING))
            continue;
        if (each->result.outcome == UNSET)
            queue_again(&job);
        else
            attempts_record_result(&job, each->attempt, &each->result);
    }
    for (size_t i = 0; i < plan.overflow_count; i++)
        if (store_job_load(plan.overflow[i], &job) && job.state == JOB_QUEUED)
            queue_again(&job);
    for (pool *each = NULL; (each = pools_next(each));)
        backlog_refill(each);
    return STORE_FINISHED;
}

static void forget_plan(store_op *op) {
    (void)op;
    for (size_t i = 0; i < plan.runner_count; i++)
        runner_link_free_slot(plan.runners[i], 0);
    free(plan.runners);
    free(plan.settlements);
    free(plan.overflow);
}

static attempt_evidence gather_evidence(const claim_row *claim, const job_row *job, const surveyed_runner *runners,
                                        size_t *holder) {
    attempt_evidence evidence = {.is_of_this_boot = claim->is_of_this_boot};
    for (size_t i = 0; i < plan.runner_count && !evidence.record; i++) {
        if (strcmp(runners[i].row.pool, job->pool) != 0)
            continue;
        *holder = i;
        evidence.record = journal_find(&runners[i].journal, claim->job, claim->attempt);
        evidence.runner_is_alive = runners[i].fd >= 0;
        evidence.journal_is_damaged |= runners[i].is_damaged && runners[i].row.is_of_this_boot;
    }
    return evidence;
}

/* Returns the index of the runner that was adopted, or SIZE_MAX. */
static size_t settle_claim(const claim_row *claim, const surveyed_runner *runners) {
    settlement settled = {claim->job, claim->attempt, NO_RESULT};
    job_row job;
    if (store_job_load(claim->job, &job) && (job.state == JOB_QUEUED || job.state == JOB_RUNNING)) {
        size_t holder = 0;
        attempt_evidence evidence = gather_evidence(claim, &job, runners, &holder);
        attempt_verdict verdict = verdict_decide(&evidence);
        if (verdict == VERDICT_ADOPT) {
            attempts_adopt(&job, evidence.record, plan.runners[holder]);
            return holder;
        }
        if (verdict == VERDICT_KILL_AND_INTERRUPT)
            children_kill_remains(0, claim->job, claim->attempt, evidence.record);
        if (verdict == VERDICT_RECORD) {
            settled.result = verdict_result(evidence.record);
        } else if (verdict != VERDICT_QUEUE_AGAIN) {
            const char *reason = !claim->is_of_this_boot ? "the machine restarted"
                                 : evidence.record       ? "its runner was killed"
                                                         : "a runner's journal is damaged";
            log_message(LOG_WARNING, "job %lld is interrupted: %s", (long long)job.id, reason);
            int64_t started_at = evidence.record ? evidence.record->started_at_ms : job.last.started_at;
            settled.result = worker_interrupted_result(job.id, claim->attempt, job.output_limit, started_at, reason);
        }
    }
    plan.settlements = memory_grow(plan.settlements, plan.settlement_count, sizeof settled);
    plan.settlements[plan.settlement_count++] = settled;
    return SIZE_MAX;
}

static void settle_claims(void) {
    surveyed_runner *runners = survey_runners(&plan.runner_count);
    plan.runners = memory_resize(NULL, plan.runner_count, sizeof(runner_link *));
    for (size_t i = 0; i < plan.runner_count; i++) {
        plan.runners[i] = runner_link_recover(runners[i].row.id, runners[i].fd);
        runner_link_hold(plan.runners[i]);
    }
    bool *is_adopted = memory_zeroed(plan.runner_count * sizeof *is_adopted);
    size_t claim_count;
    claim_row *claims = store_claims_load(&claim_count);
    for (size_t i = 0; i < claim_count; i++) {
        size_t adopted = settle_claim(&claims[i], runners);
        if (adopted != SIZE_MAX)
            is_adopted[adopted] = true;
    }
    for (size_t i = 0; i < plan.runner_count; i++)
        if (!is_adopted[i])
            runner_link_close(plan.runners[i]);
    free(is_adopted);
    free(claims);
    free(runners);
}

static void load_queued(void *home, int64_t id, int priority, bool newest_first) {
    if (executor_offer(((pool *)home)->executor, task_make(id, priority, newest_first)) == SUBMIT_ACCEPTED)
        return;
    plan.overflow = memory_grow(plan.overflow, plan.overflow_count, sizeof *plan.overflow);
    plan.overflow[plan.overflow_count++] = id;
}

void recovery_run(void) {
    static store_op op = {.run = store_plan, .finished = forget_plan};
    settle_claims();
    for (pool *each = NULL; (each = pools_next(each));)
        store_jobs_each_queued(each->name, load_queued, each);
    store_wake(&op);
    store_run_pending();
    pools_hold(false);
}
