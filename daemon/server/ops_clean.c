/* clean: it removes jobs in steps, and answers once their space is back. */
#include "daemon/jobs/trash.h"
#include "daemon/server/handlers.h"
#include "daemon/store/history.h"
#include "daemon/store/notice_rows.h"
#include "daemon/store/users.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <inttypes.h>

typedef struct {
    int64_t before; /* the lowest id that it has looked at; 0 once it has seen all */
    int64_t removed;
    int64_t kept;
    int64_t emptied;
} clean_counts;

typedef struct {
    clean_counts stored;
    clean_counts pending; /* with the transaction in progress */
    bool found_disk_full;
    trash_waiter waiter;
} cleaning;

/* False if it is left as it was. */
static bool clean_job(cleaning *progress, const job_row *job) {
    clean_counts *counts = &progress->pending;
    if (retention_try_remove(job)) {
        counts->removed++;
        return true;
    }
    counts->kept++;
    /* Whatever needs the job may be waiting for the very space that its output takes. */
    if (!progress->found_disk_full || !job->bytes)
        return false;
    store_history_drop_output(job);
    counts->emptied++;
    return true;
}

/* A notice goes with the job that it is about, and one without a job at any time. Neither is counted. */
static void clean_notice(const job_row *job) {
    notice_row notice;
    if (store_notice_load(job->id, &notice) && !store_job_load(notice.subject, &(job_row){0}))
        retention_try_remove(job);
}

static void go_on(void *subject, int64_t unused) {
    (void)unused;
    cleaning *progress = subject;
    progress->stored = progress->pending;
    if (progress->stored.before)
        store_wake(progress->waiter.op);
    else
        trash_empty(&progress->waiter);
}

static void take_step(call *self, const job_filter *filter) {
    cleaning *progress = self->state;
    progress->pending = progress->stored;
    int64_t ids[STORE_LARGEST_STEP];
    size_t step = store_step_size();
    size_t count = store_jobs_find(filter, progress->stored.before, ids, step);
    int64_t latest_end = self->arguments.older_than == UNSET ? INT64_MAX : clock_wall_ms() - self->arguments.older_than;
    job_row last_of_another = {0};
    int64_t of_others = 0;
    for (size_t i = 0; i < count; i++) {
        job_row job;
        if (!store_job_load(ids[i], &job) || job.last.finished_at > latest_end)
            continue;
        if (job_is_notice(&job) && !filter->pool) {
            clean_notice(&job);
        } else if (clean_job(progress, &job) && job.uid != self->client->uid) {
            last_of_another = job;
            of_others++;
        }
    }
    if (of_others)
        call_audit(self, "clean of job %" PRId64 " of %s, among %" PRId64 " of other users", last_of_another.id,
                   store_user_load(last_of_another.uid).name, of_others);
    progress->pending.before = count < step ? 0 : ids[count - 1];
    store_after_commit(go_on, progress, 0);
}

static call_status reply_with_counts(call *self, const clean_counts *counts) {
    const char *advice = counts->kept ? "the disk is still full; the jobs that were kept can be cleaned once their "
                                        "clients have been stopped and the jobs that name them in `after` have ended"
                                      : "the disk is still full; cancel jobs and clean again, or remove other files";
    return call_reply(self, json_pack("{sIsIso*ss*}", "removed", (json_int_t)counts->removed, "kept",
                                      (json_int_t)counts->kept, "outputRemoved",
                                      counts->emptied ? json_integer(counts->emptied) : NULL, "warning",
                                      store_has_disk_space() ? NULL : advice));
}

static call_status op_clean(call *self) {
    if (!self->state) {
        self->state = memory_zeroed(sizeof(cleaning));
        *(cleaning *)self->state = (cleaning){
            .stored.before = INT64_MAX, .found_disk_full = !store_has_disk_space(), .waiter.op = &self->store_op};
    }
    cleaning *progress = self->state;
    if (!progress->stored.before)
        return progress->waiter.is_listed && !self->is_abandoned ? CALL_PARKED
                                                                 : reply_with_counts(self, &progress->stored);
    job_filter filter;
    if (!op_read_filter(self, self->arguments.batch.data, INT64_MAX, &filter))
        return op_unfinished(self);
    if (!(filter.states &= ENDED_STATES))
        return CALL_FAIL(self, PROBLEM_BAD_REQUEST, "state: only jobs that have ended can be cleaned");
    filter.hides_notices = false;
    take_step(self, &filter);
    return CALL_PARKED;
}

static void op_clean_leave(call *self) {
    trash_stop_waiting(&((cleaning *)self->state)->waiter);
}

const op_handler CLEAN_HANDLERS[] = {
    {"clean", op_clean, .goes_alone = true, .leave = op_clean_leave, .release = call_free_state},
    {0},
};
