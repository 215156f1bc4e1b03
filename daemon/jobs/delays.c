#include "daemon/jobs/delays.h"

#include "daemon/os/wall_alarm.h"
#include "daemon/store/job_search.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"

static wall_alarm *alarm_clock;
static int64_t alarm_at = INT64_MAX;

static void set_alarm(int64_t at) {
    alarm_at = at;
    wall_alarm_set(alarm_clock, at);
}

static store_status release_due_jobs(store_op *op) {
    int64_t now = clock_wall_ms();
    job_row job;
    for (int count = 0; !count || !store_time_is_up(); count++) {
        bool found = store_job_load(store_jobs_first_awaiting_time(), &job);
        if (!found || job.ready_at > now) {
            set_alarm(found ? job.ready_at : INT64_MAX);
            return STORE_PARKED;
        }
        lifecycle_apply(&job, JOB_EVENT_ADVANCE);
    }
    store_wake(op);
    return STORE_PARKED;
}

static store_op release_op = {.run = release_due_jobs};

void delays_init(void) {
    alarm_clock = wall_alarm_create(store_wake_on_timer, &release_op);
    store_wake(&release_op);
}

void delays_follow_clock(int64_t step) {
    id_set delayed = {0};
    store_jobs_select_delayed(step ? UNSET : clock_wall_ms(), &delayed);
    job_row job;
    ID_SET_EACH (id, &delayed)
        if (store_job_load(id, &job))
            lifecycle_apply_with(&job, JOB_EVENT_CLOCK_STEP, (job_facts){.clock_step = step});
    id_set_free(&delayed);
    store_wake(&release_op);
}

static void advance_alarm(void *unused, int64_t ready_at) {
    (void)unused;
    if (ready_at < alarm_at)
        set_alarm(ready_at);
}

void delays_observe(const job_change *change) {
    const job_row *job = change->after;
    if (job->waits_for == WAITS_FOR_TIME && job->ready_at < alarm_at)
        store_after_commit(advance_alarm, NULL, job->ready_at);
}
