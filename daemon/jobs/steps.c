#include "daemon/jobs/steps.h"

#include "daemon/store/intent_rows.h"
#include "proto/base/units.h"

enum { STEPS_IN_THE_LARGEST = 4 }; /* since a change of state costs more than a removal */

static store_op *work;
static int64_t highest_request;
static int64_t highest_inherited;
static TAILQ_HEAD(, steps_waiter) waiters = TAILQ_HEAD_INITIALIZER(waiters);
static LIST_HEAD(, doomed_jobs) doomed = LIST_HEAD_INITIALIZER(doomed);

static struct {
    uint64_t serial;
    size_t taken;
    int64_t request;
} run;

void steps_init(store_op *worker) {
    work = worker;
    highest_request = highest_inherited = store_intents_highest_request();
    if (highest_inherited)
        store_wake(work);
}

static void follow_operation(void) {
    if (run.serial != store_run_serial()) {
        run.serial = store_run_serial();
        run.taken = 0;
        run.request = 0;
    }
}

bool steps_are_used_up(void) {
    follow_operation();
    return run.taken > store_step_size() / STEPS_IN_THE_LARGEST;
}

bool steps_take(void) {
    if (steps_are_used_up())
        return false;
    run.taken++;
    return true;
}

int64_t steps_request(void) {
    follow_operation();
    store_wake(work);
    return run.request = run.request ? run.request : ++highest_request;
}

void steps_resume(int64_t request) {
    follow_operation();
    run.request = request;
}

request_range steps_left_by_operation(void) {
    follow_operation();
    return (request_range){run.request, run.request};
}

request_range steps_left_with_inherited(void) {
    request_range own = steps_left_by_operation();
    bool has_inherited = highest_inherited && value_or(store_intents_next_request(1), INT64_MAX) <= highest_inherited;
    return has_inherited ? (request_range){1, own.last ? own.last : highest_inherited} : own;
}

request_range steps_left_by_all(void) {
    return (request_range){highest_request > 0, highest_request};
}

bool steps_await(steps_waiter *waiter, request_range awaited, store_op *op) {
    bool is_left = awaited.last && value_or(store_intents_next_request(awaited.first), INT64_MAX) <= awaited.last;
    if (is_left && !waiter->op) {
        waiter->op = op;
        TAILQ_INSERT_TAIL(&waiters, waiter, link);
    }
    return is_left;
}

void steps_stop_waiting(steps_waiter *waiter) {
    if (waiter->op)
        TAILQ_REMOVE(&waiters, waiter, link);
    waiter->op = NULL;
}

bool steps_are_stalled(void) {
    return work->status == STORE_LATER;
}

void steps_wake_waiters(void) {
    const steps_waiter *waiter;
    TAILQ_FOREACH (waiter, &waiters, link)
        store_wake(waiter->op);
}

void steps_add_doomed(doomed_jobs *added) {
    LIST_INSERT_HEAD(&doomed, added, link);
}

bool steps_dooms(int64_t job) {
    const doomed_jobs *each;
    LIST_FOREACH (each, &doomed, link)
        if (job < *each->below && id_set_contains(each->jobs, job))
            return true;
    return false;
}
