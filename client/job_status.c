#include "client/job_status.h"

#include "client/leftovers.h"
#include "client/screen/terminal.h"
#include "proto/job_state.h"

#include <inttypes.h>

int job_status_conclude(const json_t *job) {
    buffer leftovers = {0};
    leftovers_describe(&leftovers, job);
    if (leftovers.size)
        say("warning: job %" PRId64 ": %s", integer_at(job, "id"), leftovers.data);
    buffer_free(&leftovers);
    job_state state = job_state_from_name(text_at(job, "state"));
    if (is_true_at(job, "unneeded"))
        return 0;
    if (state == JOB_SUCCEEDED || state == JOB_FAILED) {
        if (json_is_integer(json_object_get(job, "exitCode")))
            return (int)integer_at(job, "exitCode");
        if (integer_at(job, "signal"))
            return 128 + (int)integer_at(job, "signal");
    }
    buffer outcome = {0};
    describe_outcome(&outcome, job);
    say("job %" PRId64 " ended as %s", integer_at(job, "id"), outcome.data);
    buffer_free(&outcome);
    return state == JOB_TIMED_OUT ? EXIT_TIMED_OUT : EXIT_NO_STATUS;
}
