#include "daemon/jobs/waits.h"

#include "daemon/jobs/bulk.h"
#include "daemon/jobs/drain.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/nesting.h"
#include "daemon/jobs/visibility.h"
#include "daemon/store/history.h"
#include "proto/phrases.h"

/* The waits for more than one job. */
static LIST_HEAD(, job_wait) set_waits = LIST_HEAD_INITIALIZER(set_waits);

static void cancel_the_rest(job_wait *self) {
    if (!self->cancels_on_failure || self->has_cancelled)
        return;
    store_assign(&self->has_cancelled, true);
    /* A clean-up or an alert is there for just this case. */
    id_set spared = {0};
    id_set others = {0};
    store_jobs_select_outlasting(self->ids, &spared);
    id_set_add_others(&others, self->ids, &spared);
    bulk_cancel(&others, NULL);
    id_set_free(&spared);
    id_set_free(&others);
}

static wait_status keep_waiting(job_wait *self, store_op *op, int64_t unfinished, problem *why) {
    watches_start(&self->watch, unfinished, op);
    if (!self->pin.ids && id_set_size(self->ids) > 1) {
        retention_pin(&self->pin, self->ids);
        LIST_INSERT_HEAD(&set_waits, self, set_link);
    }
    nesting_join(self);
    drain_look_again();
    self->is_deadlocked = false;
    if (!nesting_is_deadlocked(self))
        return WAIT_PENDING;
    phrase_set_deadlock(why, self->caller, unfinished,
                        "give the pool type=forkJoin, or use another pool; a job that waits keeps its locks, its place "
                        "in its batch's -j and its resources, but for its cpus in a forkJoin pool");
    return WAIT_FAILED;
}

/* The last set that was found to have ended, since many clients may wait for the same. */
static struct {
    id_set ids;
    int64_t uid;
    uint64_t revision;
    job_tally tally;
} last_ended;

static job_tally copy_tally(const job_tally *of) {
    job_tally copy = *of;
    copy.ended = copy.failed = copy.with_leftovers_killed = copy.unneeded = (id_set){0};
    id_set_add_all(&copy.unneeded, &of->unneeded);
    id_set_add_all(&copy.failed, &of->failed);
    id_set_add_all(&copy.with_leftovers_killed, &of->with_leftovers_killed);
    return copy;
}

static void forget_last_ended(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    id_set_free(&last_ended.ids);
    job_tally_free(&last_ended.tally);
}

static bool is_for(const job_wait *self, const id_set *ids, int64_t uid) {
    return ids->count && ids->count == self->ids->count && uid == self->uid &&
           memcmp(ids->ranges, self->ids->ranges, ids->count * sizeof(id_range)) == 0;
}

static bool is_last_ended(const job_wait *self) {
    return last_ended.revision == store_history_revision() && is_for(self, &last_ended.ids, last_ended.uid);
}

/* The job from which on down this wait has yet to look, or 0 if it must check its whole set. A set that the last
 * client waits for has been checked, and is kept. */
static int64_t place_to_go_on(const job_wait *self) {
    const job_wait *last = LIST_FIRST(&set_waits);
    bool joins = !self->watch.job && !self->cancels_on_failure && last && is_for(self, last->ids, last->uid);
    return (joins ? last : self)->watch.job;
}

static job_tally tally_of(const job_wait *self) {
    const id_set *ids = self->ids;
    if (is_last_ended(self))
        return copy_tally(&last_ended.tally);
    job_tally tally = store_jobs_tally(ids, self->uid);
    if (tally.first_missing == UNSET && tally.last_unfinished == UNSET && id_set_size(ids) > 1) {
        forget_last_ended(NULL, 0);
        id_set_add_all(&last_ended.ids, ids);
        last_ended.uid = self->uid;
        last_ended.revision = store_history_revision();
        last_ended.tally = copy_tally(&tally);
        store_on_rollback(forget_last_ended, NULL, 0);
    }
    return tally;
}

wait_status waits_step(job_wait *self, store_op *op, bool impatient, job_tally *tally, problem *why) {
    int64_t place = impatient || is_last_ended(self) ? 0 : place_to_go_on(self);
    int64_t unfinished = place ? store_jobs_last_unfinished(self->ids, place) : UNSET;
    if (unfinished != UNSET)
        return keep_waiting(self, op, unfinished, why);
    *tally = tally_of(self);
    if (tally->first_missing == UNSET && (impatient || tally->last_unfinished == UNSET))
        return WAIT_OVER;
    bool has_failure = tally->failed.count > 0;
    job_tally_free(tally);
    if (tally->first_missing != UNSET) {
        visibility_report_missing(tally->first_missing, why);
        return WAIT_FAILED;
    }
    wait_status status = keep_waiting(self, op, tally->last_unfinished, why);
    if (status == WAIT_PENDING && has_failure)
        cancel_the_rest(self);
    return status;
}

void waits_end(job_wait *self) {
    if (self->pin.ids)
        LIST_REMOVE(self, set_link);
    if (self->watch.job)
        retention_unpin(&self->pin);
    watches_stop(&self->watch);
    nesting_leave(self);
}

static void cancel_awaited_children(int64_t job) {
    id_set children = {0};
    for (const job_wait *wait = nesting_first_wait(job); wait; wait = LIST_NEXT(wait, waiter_link)) {
        ID_SET_EACH (id, wait->ids) {
            job_row child;
            if (store_job_load(id, &child) && child.parent == job)
                id_set_add(&children, id);
        }
    }
    bulk_cancel(&children, NULL);
    id_set_free(&children);
}

void waits_observe(const job_change *change) {
    const job_row *job = change->after;
    if (change->event == JOB_EVENT_STOP)
        cancel_awaited_children(job->id);
    if (!job_state_in(job->state, FAILURE_STATES))
        return;
    job_wait *wait;
    LIST_FOREACH (wait, &set_waits, set_link)
        if (wait->cancels_on_failure && id_set_contains(wait->ids, job->id))
            cancel_the_rest(wait);
}
