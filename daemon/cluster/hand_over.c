#include "daemon/cluster/hand_over.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/claim_budget.h"
#include "daemon/cluster/local.h"
#include "daemon/cluster/local_request.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/frame.h"

#include <sys/param.h>

enum { START_PATIENCE_MS = 250, FIRST_COPY_MS = 150, NOTICE_POLL_MS = 50 };

static void take_refusal(claim *self, const json_t *error, bool is_recorded) {
    bool may_pass = has_text(error, "code", "rejected") || has_text(error, "code", "storage");
    log_message(LOG_WARNING, "the daemon did not take job %lld: %s", (long long)self->id, text_at(error, "message"));
    /* The daemon checks some things before it looks for the token, so an error says nothing of an earlier hand-over. */
    if (self->may_be_handed && !is_recorded) {
        if (!may_pass)
            local_give_up(self, JOB_INTERRUPTED, text_at(error, "message"));
    } else if (has_text(error, "code", "badRequest") || has_text(error, "code", "tooLarge")) {
        local_give_up(self, JOB_FAILED, text_at(error, "message"));
    } else {
        claim_end(self, NULL);
        claim_budget_note_release(text_at(self->about, "pool"), true);
    }
}

static void take_reply(claim *self, const json_t *reply) {
    self->local_id = claim_is_notice(self) ? integer_at(reply, "id")
                                           : json_integer_value(json_array_get(json_object_get(reply, "ids"), 0));
    const json_t *refusal = json_array_get(json_object_get(reply, "refused"), 0);
    if (!self->local_id) {
        take_refusal(self, json_object_get(refusal ? refusal : reply, "error"), refusal != NULL);
        return;
    }
    json_object_del(self->about, "order");
    self->needs_look = self->may_be_handed;
    self->handed_at = clock_steady_ms();
    self->copy_at = self->handed_at + FIRST_COPY_MS;
}

/* A daemon of an older version gives no facts, and would refuse even a job that it has. */
static bool is_to_be_handed(const claim *self) {
    return local.facts && !self->local_id && !self->has_ended && json_object_get(self->about, "order");
}

bool hand_over_claims(void) {
    json_t *requests = json_array();
    EACH_CLAIM (each) {
        if (is_to_be_handed(each) && each->may_be_handed &&
            !claim_budget_allows_user(text_at(json_object_get(each->about, "order"), "user")))
            local_give_up(each, JOB_INTERRUPTED, "its node no longer runs jobs of its user");
        if (is_to_be_handed(each))
            json_array_append_new(requests, local_request_create(each));
    }
    json_t *replies = local_ask_all(requests);
    size_t next = 0;
    EACH_CLAIM (each) {
        if (!is_to_be_handed(each))
            continue;
        if (replies)
            take_reply(each, json_array_get(replies, next++));
        each->may_be_handed = true;
    }
    json_decref(replies);
    return replies != NULL;
}

static int64_t withdrawal_time(const claim *self) {
    bool may_be_stuck = self->local_id && !self->has_started && !self->has_ended && !self->is_withdrawal_sent;
    return may_be_stuck ? self->handed_at + START_PATIENCE_MS : UNBOUNDED;
}

int64_t hand_over_next_time(void) {
    int64_t next = UNBOUNDED;
    EACH_CLAIM (each) {
        next = MIN(next, each->needs_look && each->local_id ? 0 : withdrawal_time(each));
        next = claim_is_notice(each) ? MIN(next, clock_steady_ms() + NOTICE_POLL_MS) : next;
    }
    return next;
}

static void add_controls(const claim *self, int64_t now, json_t *requests) {
    json_int_t id = self->local_id;
    const json_t *signals = json_object_get(self->about, "signals");
    for (size_t i = self->signals_sent; self->has_started && i < json_array_size(signals); i++)
        json_array_append_new(requests,
                              json_pack("{sssIsOso}", "op", "signal", "id", id, "signal", json_array_get(signals, i),
                                        "token", json_sprintf("%s:%zu", local_key_of(self).text, i)));
    if (is_true_at(self->about, "isPaused") != self->is_paused_in_daemon)
        json_array_append_new(
            requests, json_pack("{sssI}", "op", is_true_at(self->about, "isPaused") ? "pause" : "resume", "id", id));
    bool cancels = is_true_at(self->about, "isCancelled") && !self->is_cancel_sent;
    if (cancels || withdrawal_time(self) <= now)
        json_array_append_new(requests, json_pack("{sssIsb}", "op", "cancel", "id", id, "unstarted", !cancels));
}

bool hand_over_controls(void) {
    int64_t now = clock_steady_ms();
    json_t *requests = json_array();
    EACH_CLAIM (each)
        if (each->local_id && !each->has_ended)
            add_controls(each, now, requests);
    json_t *replies = local_ask_all(requests);
    bool were_all_taken = replies && !local_lacks_storage(replies);
    EACH_CLAIM (each) {
        if (withdrawal_time(each) <= now && were_all_taken)
            each->is_withdrawal_sent = true;
        else if (withdrawal_time(each) <= now && replies)
            each->handed_at = now; /* so it is sent again after a pause */
        if (!were_all_taken || !each->local_id)
            continue;
        each->is_paused_in_daemon = is_true_at(each->about, "isPaused");
        each->is_cancel_sent = is_true_at(each->about, "isCancelled");
        each->signals_sent = each->has_started ? json_array_size(json_object_get(each->about, "signals")) : 0;
    }
    json_decref(replies);
    return replies != NULL;
}
