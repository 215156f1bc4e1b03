#include "proto/job_state.h"

#include "proto/job_spec.h"

#include <string.h>
#include <sys/param.h>

const char *const JOB_STATE_NAMES[] = {"waiting",   "queued",    "running", "succeeded",   "failed", "timedOut",
                                       "cancelled", "discarded", "skipped", "interrupted", NULL};

job_state job_state_from_name(const char *name) {
    job_state state = 0;
    while (state < JOB_STATE_COUNT && (!name || strcasecmp(JOB_STATE_NAMES[state], name) != 0))
        state++;
    return state;
}

bool job_states_parse(const char *names, unsigned *states, problem *why) {
    char copy[LONGEST_LABEL + 1];
    snprintf(copy, sizeof copy, "%s", names);
    *states = 0;
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        job_state state = job_state_from_name(name);
        if (state == JOB_STATE_COUNT)
            return FAIL_BAD(why,
                            "state: there is no state \"%.80s\"; the states are waiting, queued, running, succeeded, "
                            "failed, timedOut, cancelled, discarded, skipped and interrupted",
                            name);
        *states |= STATE_BIT(state);
    }
    return true;
}

json_t *job_state_counts_to_json(const int64_t counts[JOB_STATE_COUNT]) {
    json_t *object = json_object();
    for (int state = 0; state < JOB_STATE_COUNT; state++)
        json_object_set_new(object, JOB_STATE_NAMES[state], json_integer(counts[state]));
    return object;
}

int64_t job_retry_delay(job_state outcome, int64_t attempts, int64_t retries, int64_t first_delay) {
    if (!job_state_in(outcome, FAILURE_STATES) || attempts > retries)
        return UNSET;
    int64_t delay = first_delay;
    for (int64_t doubled = 1; doubled < attempts && delay && delay < DAY_MS; doubled++)
        delay = MIN(delay * 2, DAY_MS);
    return delay;
}
