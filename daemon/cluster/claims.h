/* The attempts that this node has claimed, until their results are in the database. Dispatcher thread only. */
#pragma once

#include "proto/job_state.h"

#include <sys/queue.h>

/* The user of a notifier's notice about the job of one who owns no node. No account can have this name. */
#define NOTIFIERS_USER "notifiers+"

typedef struct claim {
    json_t *about; /* from describe_claim, with its `order` until that is handed over */
    int64_t id;
    int64_t fence;
    bool may_be_handed; /* an earlier hand-over may have arrived */
    bool needs_recall;  /* its order and stored output have yet to be read: it is large, or an earlier agent's */
    bool is_listed;

    int64_t local_id; /* 0 until it is known */
    int64_t handed_at;
    bool local_id_is_stored;
    bool needs_look;
    bool has_started;
    json_t *granted; /* once the daemon has told; JSON's null for nothing */
    bool start_is_stored;
    bool is_paused_in_daemon;
    bool is_cancel_sent;
    bool is_withdrawal_sent;
    size_t signals_sent;

    bool has_ended;
    json_t *result; /* NULL if it has ended without a start */

    struct {
        int64_t offset;
        int64_t newest_end; /* of what was copied past its limit */
        int64_t newest_at;  /* when that is next due */
        bool is_complete;
    } copied[2];
    int64_t copy_at;
    int64_t copied_in_round;
    TAILQ_ENTRY(claim) link;
} claim;

typedef TAILQ_HEAD(, claim) claim_list;
extern claim_list claims;

#define EACH_CLAIM(each) for (claim * (each) = TAILQ_FIRST(&claims); (each); (each) = TAILQ_NEXT(each, link))

claim *claims_add(json_t *about);
void claims_remove(claim *self);
claim *claims_find(int64_t id, int64_t fence);
claim *claims_find_local(int64_t local_id);

bool claim_is_notice(const claim *self);

/* With no output to come. It takes the result over. */
void claim_end(claim *self, json_t *result);

/* The claim has its result now. `limit` is the output limit of its job in the daemon. */
void claim_note_output_end(claim *self, int64_t limit);

/* The claim has its result, but some of its output is gone; for the second, all that is left. */
void claim_note_output_loss(claim *self);
void claim_give_up_output(claim *self);

/* Whether it has ended, and all its output has been copied. */
bool claim_is_complete(const claim *self);

/* Any thread. A new result for an attempt that has none of its own. `now` is a time as replies have it.
 * What an interrupted one has printed last may not have been copied, so its output counts as truncated. */
json_t *claim_result_without_record(const json_t *about, job_state state, const char *reason, const char *now);

/* Any thread. A new entry for end_claims, with the delay before the next attempt. */
json_t *claim_outcome(const json_t *about, json_t *result);

/* Any thread. Logs a notice's first failure, and its last. `result` may be NULL. */
void claim_log_failed_notice(const json_t *about, const json_t *result);
