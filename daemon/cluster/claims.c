#include "daemon/cluster/claims.h"

#include "daemon/model/job_life.h"
#include "daemon/os/log.h"
#include "daemon/runner/protocol/output_layout.h"
#include "proto/base/memory.h"
#include "proto/frame.h"
#include "proto/job_spec.h"

#include <sys/param.h>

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
    json_decref(self->granted);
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

bool claim_is_notice(const claim *self) {
    return has_text(self->about, "pool", NOTICE_POOL);
}

void claim_end(claim *self, json_t *result) {
    json_decref(self->result);
    self->result = result;
    self->has_ended = self->copied[0].is_complete = self->copied[1].is_complete = true;
}

void claim_note_output_end(claim *self, int64_t limit) {
    for (int stream = 0; stream < 2; stream++) {
        int64_t length = integer_at(self->result, stream ? "stderrBytes" : "stdoutBytes");
        /* What was copied past the head gives way to the tail. */
        if (length > limit)
            self->copied[stream].offset = MIN(self->copied[stream].offset, output_head_size(limit));
        self->copied[stream].is_complete =
            self->copied[stream].offset >= length && !is_true_at(self->result, "outputTruncated");
    }
    self->copy_at = 0;
}

void claim_note_output_loss(claim *self) {
    json_object_update_new(self->result, json_pack("{sbsb}", "outputTruncated", true, "outputLost", true));
}

void claim_give_up_output(claim *self) {
    claim_note_output_loss(self);
    self->copied[0].is_complete = self->copied[1].is_complete = true;
}

bool claim_is_complete(const claim *self) {
    return self->has_ended && self->copied[0].is_complete && self->copied[1].is_complete;
}

json_t *claim_result_without_record(const json_t *about, job_state state, const char *reason, const char *now) {
    return json_pack("{sssssssOsnsnsnsnsnsnsbss}", "state", JOB_STATE_NAMES[state], "error", reason, "finishedAt", now,
                     "node", json_object_get(about, "node"), "exitCode", "signal", "cpuSeconds", "maxRssBytes",
                     "stdoutBytes", "stderrBytes", "outputTruncated", state == JOB_INTERRUPTED, "startedAt",
                     text_at(about, "claimedAt"));
}

json_t *claim_outcome(const json_t *about, json_t *result) {
    const json_t *given = json_object_get(about, "retryDelay");
    int64_t first_delay = job_spec_defaults()->retry_delay;
    if (json_is_number(given))
        units_seconds_to_duration(json_number_value(given), &first_delay);
    int64_t delay = job_retry_delay(job_state_from_name(text_at(result, "state")), integer_at(about, "round"),
                                    integer_at(about, "retries"), first_delay);
    if (has_text(about, "pool", NOTICE_POOL))
        delay = MIN(delay, NOTICE_LONGEST_DELAY_MS);
    return json_pack("{sOsOsOsO?so}", "id", json_object_get(about, "id"), "fence", json_object_get(about, "fence"),
                     "node", json_object_get(about, "node"), "result", result, "delay",
                     field_number_to_json(FIELD_INTEGER, delay));
}

void claim_log_failed_notice(const json_t *about, const json_t *result) {
    int64_t retries = integer_at(about, "retries");
    bool is_given_up = integer_at(about, "round") > retries;
    if (!result || !retries || !job_state_in(job_state_from_name(text_at(result, "state")), FAILURE_STATES) ||
        (!is_given_up && integer_at(about, "round") > 1))
        return;
    long long id = integer_at(about, "id");
    log_message(is_given_up ? LOG_ERR : LOG_WARNING, "notice %lld %s; `jobctl --cluster logs %lld` has the cause", id,
                is_given_up ? "is given up" : "did not arrive, and will be tried again", id);
}
