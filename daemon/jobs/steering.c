#include "daemon/jobs/steering.h"

#include "daemon/jobs/change.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/update.h"
#include "daemon/os/accounts.h"
#include "daemon/store/job_changes.h"
#include "proto/base/clock.h"
#include "proto/base/members.h"
#include "proto/phrases.h"

#include <inttypes.h>

json_t *steering_describe(intent_action action, int64_t asker, json_t *set) {
    return json_pack("{sIsIsO*so*}", "asker", (json_int_t)asker, "askedAt", (json_int_t)clock_wall_ms(), "set", set,
                     "lead", action == INTENT_FIRST ? json_integer(store_lead_next()) : NULL);
}

static bool move_first(job_row *job, int64_t lead, problem *why) {
    if (job_state_has_ended(job->state) || !change_withdraw(job))
        return FAIL(why, PROBLEM_CONFLICT, PHRASE_IN_NO_QUEUE, job->id,
                    job_state_has_ended(job->state) ? "ended" : "started");
    job_row unchanged = *job;
    job->newest_first = lead;
    store_lead_add(job);
    store_job_save_settings(job);
    lifecycle_follow_change(job, &unchanged, (job_facts){0});
    return true;
}

/* With a job that it was skipped for, which the same retry has reached earlier. It may even have run since. */
static bool has_come_back(const job_row *job, int64_t asked_at) {
    return !job_state_has_ended(job->state) ||
           (job->has_after && job->state != JOB_SKIPPED && job->last.finished_at > asked_at &&
            job->last.finished_at <= clock_wall_ms());
}

bool steering_apply(job_row *job, intent_action action, const json_t *details, problem *why) {
    int64_t asker = integer_at(details, "asker");
    /* A frozen one would hold one of the few workers that all users' notices share. */
    if (job_is_notice(job) && action != INTENT_RETRY)
        return FAIL(why, PROBLEM_CONFLICT, PHRASE_IS_A_NOTICE, job->id);
    switch (action) {
    case INTENT_RETRY:
        return has_come_back(job, integer_at(details, "askedAt")) || change_retry(job, account_is_owner(asker), why);
    case INTENT_UPDATE:
        return update_job(job, json_object_get(details, "set"), asker, why);
    case INTENT_FIRST:
        return move_first(job, integer_at(details, "lead"), why);
    default:
        return change_pause(job, action == INTENT_PAUSE, why);
    }
}
