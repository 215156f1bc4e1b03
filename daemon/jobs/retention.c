#include "daemon/jobs/retention.h"

#include "daemon/jobs/trash.h"
#include "daemon/jobs/watches.h"
#include "daemon/os/active_config.h"
#include "daemon/os/loop.h"
#include "daemon/pools/batches.h"
#include "daemon/store/edges.h"
#include "daemon/store/history.h"
#include "daemon/store/intent_rows.h"
#include "daemon/store/notice_rows.h"
#include "daemon/store/users.h"
#include "proto/base/clock.h"
#include "proto/base/id_tree.h"
#include "proto/base/memory.h"

#include <sys/param.h>

enum {
    LEAST_PAUSE_MS = 500,
    OTHERS_A_LOOK = 10,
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
    uint64_t number;
    history_cursor cursor; /* among those that are too old */
    bool passed_over;      /* the last pass left a job that was due, but needed */
} pass = {.due_at = INT64_MAX};

/* Where the search for a user's oldest ended job goes on, so that no pass looks at all the others' again. */
typedef struct {
    int64_t uid;
    history_cursor cursor;
    history_cursor first_kept; /* where the next pass starts; all zero unless this one has kept a job */
    uint64_t pass;             /* the last that came here */
    bool is_exhausted;         /* in that pass */
} user_search;

static void *searches;
static void (*before_removal)(const job_row *job);

void retention_set_observer(void (*observer)(const job_row *job)) {
    before_removal = observer;
}

static bool has_reader(const job_row *job) {
    const job_pin *pin;
    LIST_FOREACH (pin, &pins, link)
        if (id_set_contains(pin->ids, job->id))
            return true;
    return watches_exist(job->id) || (job->origin == ORIGIN_CRONTAB && store_notice_awaits_output(job->id));
}

static bool is_needed(const job_row *job) {
    return has_reader(job) || store_spread_exists(job->id) || store_edges_reach_unfinished(job->id);
}

/* Those that have yet to arrive go on without their job. */
static void remove_notices_of(const job_row *job) {
    id_set notices = {0};
    if (job->notifies || job->origin == ORIGIN_CRONTAB)
        store_notices_select((notice_topic){.job = job->id}, STORE_LARGEST_STEP, &notices);
    job_row notice;
    ID_SET_EACH (id, &notices)
        if (store_job_load(id, &notice) && job_state_has_ended(notice.state) && !is_needed(&notice))
            store_history_remove(&notice);
    id_set_free(&notices);
}

bool retention_try_remove(const job_row *job) {
    if (is_needed(job))
        return false;
    remove_notices_of(job);
    before_removal(job);
    store_history_remove(job);
    buffer batch = {0};
    store_batch_trim_span(job->id, &batch);
    if (batch.data)
        batches_forget_if_empty(batch.data);
    buffer_free(&batch);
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
    tdestroy(searches, free);
    searches = NULL;
}

static history_cursor start_of_next_pass(const user_search *self) {
    return self->first_kept.id ? (history_cursor){self->first_kept.finished_at, self->first_kept.id - 1, UNSET}
                               : self->cursor;
}

static user_search *search_of(int64_t uid) {
    user_search *self = id_tree_find(&searches, uid);
    if (!self) {
        self = memory_zeroed(sizeof *self);
        self->uid = uid;
        id_tree_add(&searches, self);
    }
    if (self->pass != pass.number) /* from the very start after an exhausted one, since the clock may have gone back */
        *self = (user_search){uid, self->is_exhausted ? (history_cursor){0} : start_of_next_pass(self),
                              .pass = pass.number};
    return self;
}

/* Of the users from whom this pass can still take something. What the others must keep is not held against them. */
typedef struct {
    history_size total;
    user_row most_jobs;
    user_row most_bytes;
} survey;

static void add_to_survey(void *subject, const user_row *user) {
    survey *self = subject;
    if (search_of(user->id)->is_exhausted)
        return;
    self->total.jobs += user->history.jobs;
    self->total.bytes += user->history.bytes;
    if (user->history.jobs > self->most_jobs.history.jobs)
        self->most_jobs = *user;
    if (user->history.bytes > self->most_bytes.history.bytes)
        self->most_bytes = *user;
}

/* Looks at one more job of that user, or passes over some of the others'. */
static void take_from(user_search *user, bool lacks_bytes) {
    for (int passed = 0; passed == 0 || user->cursor.uid != user->uid; passed++) {
        user->is_exhausted = passed < OTHERS_A_LOOK && !store_history_next(&user->cursor);
        if (passed == OTHERS_A_LOOK || user->is_exhausted)
            return;
    }
    job_row job;
    if (!store_job_load(user->cursor.id, &job) || retention_try_remove(&job))
        return;
    pass.passed_over = true;
    if (!user->first_kept.id)
        user->first_kept = user->cursor;
    if (lacks_bytes && job.bytes && !has_reader(&job)) {
        store_history_drop_output(&job);
        trash_empty(NULL);
    }
}

/* From whoever holds most. False if the history is small enough. */
static bool shrink(void) {
    const daemon_settings *limits = &active_config()->daemon;
    survey found = {0};
    if (is_too_large())
        store_users_each(add_to_survey, &found);
    bool lacks_bytes = found.total.bytes > limits->history_bytes;
    if (!lacks_bytes && found.total.jobs <= limits->history_jobs)
        return false;
    take_from(search_of(lacks_bytes ? found.most_bytes.id : found.most_jobs.id), lacks_bytes);
    return true;
}

/* False if no further job is too old, and then `until_next` says when one will be. */
static bool expire(int64_t *until_next) {
    int64_t age_limit = active_config()->daemon.history_age;
    history_cursor next = pass.cursor;
    job_row job;
    *until_next = UNBOUNDED;
    if (age_limit == UNBOUNDED || !store_history_next(&next))
        return false;
    *until_next = age_limit - MAX(0, clock_wall_ms() - next.finished_at);
    if (*until_next > 0)
        return false;
    pass.cursor = next;
    if (store_job_load(next.id, &job) && !retention_try_remove(&job))
        pass.passed_over = true;
    return true;
}

static store_status prune(store_op *op) {
    if (!pass.started_at) {
        pass.started_at = clock_steady_ms();
        pass.due_at = INT64_MAX;
        pass.number++;
        pass.cursor = (history_cursor){0};
        pass.passed_over = false;
    }
    store_on_rollback(start_over, NULL, 0);
    for (size_t left = (store_step_size() + 1) / 2; left; left--) {
        int64_t until_next_expiry;
        if (!expire(&until_next_expiry) && !shrink())
            return end_pass(until_next_expiry);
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
