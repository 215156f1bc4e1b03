#include "daemon/cluster/claims.h"

#include "proto/base/memory.h"
#include "proto/frame.h"
#include "proto/job_spec.h"

claim_list claims = TAILQ_HEAD_INITIALIZER(claims);

claim *claims_add(json_t *about) {
    claim *self = memory_zeroed(sizeof *self);
    *self = (claim){.about = json_incref(about), .id = integer_at(about, "id"), .fence = integer_at(about, "fence")};
    TAILQ_INSERT_TAIL(&claims, self, link);
    return self;
}

void claims_remove(claim *self) {
    TAILQ_REMOVE(&claims, self, link);
    json_decref(self->about);
    json_decref(self->result);
    free(self);
}

claim *claims_find(int64_t id, int64_t fence) {
    EACH_CLAIM (each)
        if (each->id == id && each->fence == fence)
            return each;
    return NULL;
}

claim *claims_find_local(int64_t local_id) {
    EACH_CLAIM (each)
        if (each->local_id == local_id)
            return each;
    return NULL;
}

void claim_end(claim *self, json_t *result) {
    json_decref(self->result);
    self->result = result;
    self->has_ended = self->copied[0].is_complete = self->copied[1].is_complete = true;
}

bool claim_is_complete(const claim *self) {
    return self->has_ended && self->copied[0].is_complete && self->copied[1].is_complete;
}

json_t *claim_result_without_record(const json_t *about, job_state state, const char *reason, const char *now) {
    return json_pack("{sssssssOsnsnsnsnsnsnsbss}", "state", JOB_STATE_NAMES[state], "error", reason, "finishedAt", now,
                     "node", json_object_get(about, "node"), "exitCode", "signal", "cpuSeconds", "maxRssBytes",
                     "stdoutBytes", "stderrBytes", "outputTruncated", false, "startedAt", text_at(about, "claimedAt"));
}

json_t *claim_outcome(const json_t *about, json_t *result) {
    const json_t *given = json_object_get(about, "retryDelay");
    int64_t first_delay = DEFAULT_RETRY_DELAY_MS;
    if (json_is_number(given))
        units_seconds_to_duration(json_number_value(given), &first_delay);
    int64_t delay = job_retry_delay(job_state_from_name(text_at(result, "state")), integer_at(about, "round"),
                                    integer_at(about, "retries"), first_delay);
    return json_pack("{sOsOsOsO?so}", "id", json_object_get(about, "id"), "fence", json_object_get(about, "fence"),
                     "node", json_object_get(about, "node"), "result", result, "delay",
                     field_number_to_json(FIELD_INTEGER, delay));
}
