#include "daemon/cluster/strays.h"

#include "daemon/cluster/local.h"
#include "daemon/cluster/local_request.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/id_set.h"
#include "proto/base/members.h"
#include "proto/base/units.h"

/* Twice, since a hand-over that got no answer may still be on its way. */
enum { SWEEPS = 2 };

static int sweeps_left;
static int64_t sweep_at;
static int64_t lost_fence;

void strays_expect(void) {
    sweeps_left = SWEEPS;
    sweep_at = 0;
}

void strays_note_lost_fence(int64_t fence) {
    if (fence > lost_fence)
        strays_expect();
    lost_fence = fence;
}

static bool is_unclaimed(const char *key) {
    claim_key prefix = local_key_of(NULL);
    if (strncmp(key, prefix.text, strlen(prefix.text)) != 0)
        return false;
    char *rest;
    int64_t id = strtoll(key + strlen(prefix.text), &rest, 10);
    const claim *held = *rest ? claims_find(id, strtoll(rest + 1, NULL, 10)) : NULL;
    return !held || claim_is_complete(held);
}

typedef struct {
    bool has_found_any;
    bool was_refused; /* as by a daemon whose disk is full */
} sweep;

static bool stop_unclaimed(sweep *outcome) {
    for (json_int_t before = LARGEST_ID; before;) {
        json_t *replies = local_ask_all(json_pack("[{sssosssIsi}]", "op", "list", "batch", local_request_batch_name(),
                                                  "state", "waiting,queued,running", "before", before, "limit", 1000));
        const json_t *page = json_array_get(replies, 0);
        json_t *cancels = json_array();
        size_t index;
        const json_t *job;
        json_array_foreach (json_object_get(page, "jobs"), index, job) {
            before = integer_at(job, "id");
            if (!is_unclaimed(text_at(job, "key")))
                continue;
            outcome->has_found_any = true;
            log_message(LOG_WARNING, "stopping the daemon's job %lld, whose claim this node has lost", before);
            json_array_append_new(cancels, json_pack("{sssI}", "op", "cancel", "id", before));
        }
        before = is_true_at(page, "more") ? before : 0;
        json_t *confirmations = local_ask_all(cancels);
        outcome->was_refused |= local_lacks_storage(replies) || local_lacks_storage(confirmations);
        json_decref(replies);
        json_decref(confirmations);
        if (!replies || !confirmations)
            return false;
    }
    return true;
}

bool strays_sweep(void) {
    if (!sweeps_left || clock_steady_ms() < sweep_at)
        return true;
    sweep outcome = {0};
    if (!stop_unclaimed(&outcome))
        return false;
    sweep_at = clock_steady_ms() + SECOND_MS;
    if (!outcome.was_refused)
        sweeps_left = outcome.has_found_any && lost_fence ? 1 : sweeps_left - 1;
    return true;
}

bool strays_are_cancelled(void) {
    return sweeps_left < SWEEPS;
}

int64_t strays_cleared_fence(void) {
    return sweeps_left ? 0 : lost_fence;
}
