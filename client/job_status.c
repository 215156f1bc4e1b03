#include "client/job_status.h"

#include "client/leftovers.h"
#include "client/screen/terminal.h"
#include "proto/job_state.h"

#include <inttypes.h>

/* UNSET if it has none. */
static int64_t own_status(const json_t *job) {
    job_state state = job_state_from_name(text_at(job, "state"));
    if (is_true_at(job, "unneeded"))
        return 0;
    if (state != JOB_SUCCEEDED && state != JOB_FAILED)
        return UNSET;
    if (json_is_integer(json_object_get(job, "exitCode")))
        return integer_at(job, "exitCode");
    return integer_at(job, "signal") ? 128 + integer_at(job, "signal") : UNSET;
}

int job_status_conclude_on(const char *node, const json_t *job) {
    const char *colon = *node ? ": " : "";
    buffer leftovers = {0};
    leftovers_describe(&leftovers, job);
    if (leftovers.size)
        say("warning: %s%sjob %" PRId64 ": %s", node, colon, integer_at(job, "id"), leftovers.data);
    buffer_free(&leftovers);
    int64_t status = own_status(job);
    if (status == UNSET || (status && *node)) {
        buffer outcome = {0};
        describe_outcome(&outcome, job);
        say("%s%sjob %" PRId64 " ended as %s", node, colon, integer_at(job, "id"), outcome.data);
        buffer_free(&outcome);
    }
    bool has_timed_out = job_state_from_name(text_at(job, "state")) == JOB_TIMED_OUT;
    return (int)value_or(status, has_timed_out ? EXIT_TIMED_OUT : EXIT_NO_STATUS);
}

int job_status_conclude(const json_t *job) {
    return job_status_conclude_on("", job);
}
