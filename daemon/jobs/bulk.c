#include "daemon/jobs/bulk.h"

#include "daemon/jobs/change.h"
#include "daemon/jobs/dependencies.h"
#include "daemon/jobs/retention.h"
#include "daemon/jobs/steps.h"
#include "daemon/os/crash_point.h"
#include "daemon/store/claims.h"
#include "daemon/store/job_rows.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"

enum { MOST_CANCELLED_AT_ONCE = 250 };

typedef struct intent {
    intent_row row;
    json_t *refusals; /* NULL if nobody will hear of them */
    int64_t is_done;
    doomed_jobs doomed;
    job_pin pin;
    TAILQ_ENTRY(intent) link;
} intent;

static TAILQ_HEAD(, intent) intents = TAILQ_HEAD_INITIALIZER(intents);
static job_changer *change_one;

static void forget(void *subject, int64_t unused) {
    (void)unused;
    intent *self = subject;
    if (self->row.action == INTENT_CANCEL)
        LIST_REMOVE(&self->doomed, link);
    retention_unpin(&self->pin);
    TAILQ_REMOVE(&intents, self, link);
    id_set_free(&self->row.jobs);
    json_decref(self->refusals);
    json_decref(self->row.details);
    free(self);
}

static intent *take_on(const intent_row *row) {
    intent *self = memory_zeroed(sizeof *self);
    *self = (intent){.row = *row, .doomed = {.jobs = &self->row.jobs, .below = &self->row.cursor}};
    /* A cancel keeps no jobs: on a full disk, cleaning those that it has reached makes room for the rest. */
    if (row->action == INTENT_CANCEL)
        steps_add_doomed(&self->doomed);
    else
        retention_pin(&self->pin, &self->row.jobs);
    TAILQ_INSERT_TAIL(&intents, self, link);
    store_on_rollback(forget, self, 0);
    return self;
}

static void inherit(const intent_row *row) {
    take_on(row);
}

static void leave_for_later(intent_row row, json_t *refusals) {
    id_set jobs = row.jobs;
    row.jobs = (id_set){0};
    id_set_add_all(&row.jobs, &jobs);
    json_incref(row.details);
    row.request = steps_request();
    store_intent_add(&row);
    take_on(&row)->refusals = json_incref(refusals);
}

static void cancel_job(int64_t id, id_set *stopped) {
    job_row job;
    if (!store_job_load(id, &job) || job_state_has_ended(job.state))
        return;
    change_cancel(&job);
    if (stopped && job.state != JOB_CANCELLED)
        id_set_add(stopped, id);
}

static void drop_last_refusal(void *refusals, int64_t index) {
    json_array_remove(refusals, (size_t)index);
}

static void change_job(const intent_row *row, int64_t id, json_t *refusals) {
    job_row job;
    problem why;
    if (!store_job_load(id, &job) || change_one(&job, (intent_action)row->action, row->details, &why) || !refusals)
        return;
    store_on_rollback(drop_last_refusal, refusals, (int64_t)json_array_size(refusals));
    json_array_append_new(refusals, json_pack("{sIso}", "id", (json_int_t)id, "error", problem_to_json(&why)));
}

static after_kind kind_of_link(const intent_row *row) {
    return (after_kind)integer_at(row->details, "kind");
}

static void finish_linking(const intent_row *row) {
    job_row child;
    store_edge_remove(PARENTS_TO_COME(kind_of_link(row)), row->child);
    if (store_job_load(row->child, &child) && child.waits_for == WAITS_FOR_JOBS)
        lifecycle_apply(&child, JOB_EVENT_ADVANCE);
}

/* A cancel goes newest first, so that a child is cancelled and not skipped, and queued jobs go before any worker comes
 * free. False if the step has ended before the set. */
static bool work_on(intent_row *row, json_t *refusals) {
    bool cancels = row->action == INTENT_CANCEL;
    int64_t start = row->cursor;
    for (int64_t id; (id = (cancels ? id_set_before : id_set_after)(&row->jobs, row->cursor)) != UNSET;
         row->cursor = id) {
        /* An update may bring megabytes for each job. */
        if ((row->action == INTENT_UPDATE && row->cursor != start && store_time_is_up()) || !steps_take())
            return false;
        if (cancels)
            cancel_job(id, NULL);
        else if (row->action != INTENT_LINK)
            change_job(row, id, refusals);
        else if (store_job_load(row->child, &(job_row){0})) /* it may have been cancelled and cleaned */
            dependencies_link(id, row->child, kind_of_link(row));
    }
    if (row->action == INTENT_LINK)
        finish_linking(row);
    return true;
}

static void resume_intent(intent *self) {
    store_assign(&self->row.cursor, self->row.cursor);
    if (!work_on(&self->row, self->refusals)) {
        store_intent_save_cursor(&self->row);
        return;
    }
    store_intent_remove(&self->row);
    store_assign(&self->is_done, true);
    store_after_commit(forget, self, 0);
}

static void pass_step_point(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    CRASH_POINT("step-committed");
}

static void note_rollback(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    steps_wake_waiters();
}

/* Requests take turns. Within one, spreads go first, so that a retry finds its parents' edges up to date. */
static store_status take_step(store_op *op) {
    static int64_t request;
    request = value_or(store_intents_next_request(request + 1), store_intents_next_request(0));
    if (request == UNSET) {
        request = 0;
        return STORE_PARKED;
    }
    store_on_rollback(note_rollback, NULL, 0);
    steps_resume(request);
    for (spread_row spread; !steps_are_used_up() && store_spread_take(request, &spread);)
        dependencies_spread(spread);
    for (intent *each = TAILQ_FIRST(&intents); each && !steps_are_used_up(); each = TAILQ_NEXT(each, link))
        if (each->row.request == request && !each->is_done)
            resume_intent(each);
    if (store_intents_next_request(request) != request)
        steps_wake_waiters();
    store_after_commit(pass_step_point, NULL, 0);
    store_wake(op);
    return STORE_PARKED;
}

void bulk_init(job_changer *changer) {
    static store_op worker = {.run = take_step};
    change_one = changer;
    store_intents_each(inherit);
    steps_init(&worker);
}

/* Only a job with a claim can run, or start without the store's leave. */
static void select_claimed(const id_set *jobs, id_set *claimed) {
    size_t count;
    claim_row *claims = store_claims_load(&count);
    for (size_t i = 0; i < count; i++)
        if (id_set_contains(jobs, claims[i].job))
            id_set_add(claimed, claims[i].job);
    free(claims);
}

void bulk_cancel(const id_set *jobs, id_set *stopped) {
    id_set claimed = {0};
    bool is_large = id_set_size(jobs) > MOST_CANCELLED_AT_ONCE;
    if (is_large) {
        leave_for_later((intent_row){.action = INTENT_CANCEL, .child = UNSET, .cursor = INT64_MAX, .jobs = *jobs},
                        NULL);
        select_claimed(jobs, &claimed);
    }
    for (int64_t id = INT64_MAX; (id = id_set_before(is_large ? &claimed : jobs, id)) != UNSET;)
        cancel_job(id, stopped);
    id_set_free(&claimed);
}

void bulk_cancel_unstarted(const id_set *jobs) {
    id_set claimed = {0};
    bool is_large = id_set_size(jobs) > MOST_CANCELLED_AT_ONCE;
    if (is_large) {
        select_claimed(jobs, &claimed);
        id_set others = {0};
        id_set_add_others(&others, jobs, &claimed);
        bulk_cancel(&others, NULL);
        id_set_free(&others);
    }
    job_row job;
    ID_SET_EACH (id, is_large ? &claimed : jobs)
        if (store_job_load(id, &job) && !job_state_has_ended(job.state))
            change_cancel_unstarted(&job);
    id_set_free(&claimed);
}

void bulk_change(const id_set *jobs, intent_action action, json_t *details, json_t *refusals) {
    intent_row row = {.action = action, .child = UNSET, .jobs = *jobs, .details = details};
    if (!work_on(&row, refusals))
        leave_for_later(row, refusals);
}

void bulk_link(int64_t child, after_kind kind, const id_set *parents) {
    store_edge_add((edge){PARENTS_TO_COME(kind), child, EDGE_PENDING, kind});
    json_t *details = json_pack("{si}", "kind", (int)kind);
    leave_for_later((intent_row){.action = INTENT_LINK, .child = child, .jobs = *parents, .details = details}, NULL);
    json_decref(details);
}
