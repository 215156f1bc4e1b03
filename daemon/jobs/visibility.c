#include "daemon/jobs/visibility.h"

#include "proto/phrases.h"

#include <inttypes.h>

void visibility_report_missing(int64_t id, problem *why) {
    problem_set(why, PROBLEM_NOT_FOUND, PHRASE_NO_SUCH_JOB, id);
}

bool visibility_load_job(int64_t id, int64_t viewer, job_row *job, problem *why) {
    if (store_job_load(id, job) && (viewer == UNSET || job->uid == viewer))
        return true;
    visibility_report_missing(id, why);
    return false;
}
