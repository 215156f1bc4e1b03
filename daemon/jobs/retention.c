#include "daemon/jobs/retention.h"

#include "daemon/jobs/trash.h"
#include "daemon/jobs/watches.h"
#include "daemon/os/active_config.h"
#include "daemon/os/loop.h"
#include "daemon/store/edges.h"
#include "daemon/store/history.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <sys/param.h>

enum {
    LEAST_PAUSE_MS = 500,
    PAUSE_AFTER_START_MS = 3000, /* in which the last daemon's clients come back for their jobs */
};

struct job_hold {
    id_set ids;
    store_op release_op;
    job_pin pin;
};

static LIST_HEAD(, job_pin) pins = LIST_HEAD_INITIALIZER(pins);

static struct {
    store_op op;
    struct event *timer;
    int64_t due_at; /* on the steady clock; INT64_MAX if no pass is planned */
    int64_t not_before;
    int64_t started_at; /* 0 between passes */
    history_cursor cursor;
    bool passed_over; /* the last pass left a job that was due, but needed */
} pass = {.due_at = INT64_MAX};

bool retention_try_remove(const job_row *job) {
    const job_pin *pin;
    LIST_FOREACH (pin, &pins, link)
        if (id_set_contains(pin->ids, job->id))
            return false;
    if (watches_exist(job->id) || store_edges_reach_unfinished(job->id))
        return false;
    store_history_remove(job);
    trash_empty(NULL);
    return true;
}

static void plan_pass(int64_t delay_ms) {
    int64_t now = clock_steady_ms();
    int64_t due_at = MAX(now + MAX(delay_ms, LEAST_PAUSE_MS), pass.not_before);
    if (due_at < pass.due_at) {
        pass.due_at = due_at;
        loop_set_timer(pass.timer, due_at - now);
    }
}

static bool is_too_large(void) {
    const daemon_settings *limits = &active_config()->daemon;
    history_size size = store_history_size();
    return size.jobs > limits->history_jobs || size.bytes > limits->history_bytes;
}

static store_status end_pass(int64_t until_next_expiry) {
    int64_t now = clock_steady_ms();
    pass.not_before = now + 4 * (now - pass.started_at); /* passing over many needed jobs must not take all the time */
    pass.started_at = 0;
    if (until_next_expiry != UNBOUNDED)
        plan_pass(until_next_expiry);
    return STORE_PARKED;
}

static void start_over(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    pass.started_at = 0;
}

static store_status prune(store_op *op) {
    if (!pass.started_at) {
        pass.started_at = clock_steady_ms();
        pass.due_at = INT64_MAX;
        pass.cursor = (history_cursor){0};
        pass.passed_over = false;
    }
    store_on_rollback(start_over, NULL, 0);
    int64_t age_limit = active_config()->daemon.history_age;
    for (size_t left = (store_step_size() + 1) / 2; left; left--) {
        job_row job;
        if (!store_history_next(&pass.cursor) || !store_job_load(pass.cursor.id, &job))
            return end_pass(UNBOUNDED);
        int64_t age = MAX(0, clock_wall_ms() - pass.cursor.finished_at);
        if (age < age_limit && !is_too_large())
            return end_pass(age_limit == UNBOUNDED ? UNBOUNDED : age_limit - age);
        if (!retention_try_remove(&job))
            pass.passed_over = true;
    }
    store_wake_soon(op);
    return STORE_PARKED;
}

void retention_init(void) {
    trash_empty(NULL);
    pass.op.run = prune;
    pass.timer = evtimer_new(loop_base(), store_wake_on_timer, &pass.op);
    pass.not_before = clock_steady_ms() + PAUSE_AFTER_START_MS;
    retention_look_again();
}

void retention_look_again(void) {
    history_cursor oldest = {0};
    int64_t age_limit = active_config()->daemon.history_age;
    if (is_too_large())
        plan_pass(0);
    else if (age_limit != UNBOUNDED && store_history_next(&oldest))
        plan_pass(oldest.finished_at + age_limit - clock_wall_ms());
}

void retention_observe(const job_change *change) {
    if (!job_change_ends(change))
        return;
    int64_t age_limit = active_config()->daemon.history_age;
    if (pass.passed_over || is_too_large())
        plan_pass(0);
    else if (age_limit != UNBOUNDED)
        plan_pass(age_limit);
}

void retention_pin(job_pin *pin, const id_set *ids) {
    if (!pin->ids)
        LIST_INSERT_HEAD(&pins, pin, link);
    pin->ids = ids;
}

void retention_unpin(job_pin *pin) {
    if (pin->ids)
        LIST_REMOVE(pin, link);
    pin->ids = NULL;
    if (pass.passed_over)
        plan_pass(0);
}

static store_status drop_hold(store_op *op) {
    job_hold *hold = CONTAINER_OF(op, job_hold, release_op);
    retention_unpin(&hold->pin);
    id_set_free(&hold->ids);
    return STORE_FINISHED;
}

static void free_hold(store_op *op) {
    free(CONTAINER_OF(op, job_hold, release_op));
}

job_hold *retention_hold_create(void) {
    job_hold *hold = memory_zeroed(sizeof *hold);
    hold->release_op = (store_op){.run = drop_hold, .finished = free_hold};
    return hold;
}

void retention_hold_add(job_hold *hold, int64_t first, int64_t last) {
    retention_pin(&hold->pin, &hold->ids);
    id_set_add_range(&hold->ids, first, last);
}

void retention_hold_release(job_hold *hold) {
    store_wake_soon(&hold->release_op);
}
