#include "daemon/model/job.h"

const char *const WAIT_REASON_NAMES[] = {NULL, "jobs", "time", "room", "turn", "resume"};

const attempt_result NO_RESULT = {UNSET, UNSET, UNSET, UNSET, UNSET, UNSET, UNSET, {0, 0}, false, UNSET, UNSET, ""};

const char *job_find_broken_rule(const job_row *job) {
    bool has_ended = job_state_has_ended(job->state);
    if ((job->state == JOB_WAITING) != (job->waits_for != WAITS_FOR_NOTHING))
        return "a job has a reason to wait exactly while it is waiting";
    if (job->waits_for == WAITS_FOR_TIME && job->ready_at == UNSET)
        return "a job that waits for a time has one";
    if (has_ended != (job->last.finished_at != UNSET))
        return "a job has an end time exactly when it has ended";
    if (job->last.outcome != UNSET && job->last.outcome != job->state)
        return "only an ended job has a result, and that is its state";
    if (job->attempt < job->attempts_before || (job->state == JOB_RUNNING && !job_has_started(job)))
        return "a job's attempts include its earlier rounds, and the one that runs";
    return NULL;
}
