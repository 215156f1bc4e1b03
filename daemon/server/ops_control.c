/* cancel, retry and signal. */
#include "daemon/attempts/attempt.h"
#include "daemon/jobs/bulk.h"
#include "daemon/jobs/change.h"
#include "daemon/jobs/visibility.h"
#include "daemon/server/handlers.h"
#include "daemon/store/users.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"

#include <inttypes.h>

typedef struct {
    job_pin pin;  /* so that the jobs are still there for the reply */
    id_set ended; /* when the request came */
    json_t *refusals;
} control;

void op_audit_jobs(const call *self, const char *deed, const id_set *jobs) {
    job_row job;
    if (!self->client->is_owner || !store_users_exist() ||
        !store_job_load(store_jobs_first_of_another(jobs, self->client->uid), &job))
        return;
    buffer others = {0};
    buffer_add_text(&others, id_set_size(jobs) > 1 ? ", among " : "");
    if (others.size) {
        json_t *ids = id_set_to_json(jobs);
        text_add_json(&others, ids);
        json_decref(ids);
    }
    call_audit(self, "%s of job %" PRId64 " of %s%s", deed, job.id, store_user_load(job.uid).name, others.data);
    buffer_free(&others);
}

static bool begin_control(call *self) {
    if (id_set_size(&self->ids) > MOST_JOBS_IN_A_REQUEST)
        return FAIL(&self->why, PROBLEM_TOO_LARGE, "one request may name at most %d jobs", MOST_JOBS_IN_A_REQUEST);
    job_tally tally;
    if (!op_tally_named_jobs(self, &tally))
        return false;
    control *progress = self->state = self->state ? self->state : memory_zeroed(sizeof *progress);
    id_set_free(&progress->ended);
    id_set_add_all(&progress->ended, &tally.ended);
    job_tally_free(&tally);
    json_decref(progress->refusals);
    progress->refusals = json_array();
    retention_pin(&progress->pin, &self->ids);
    return true;
}

static void leave_control(call *self) {
    retention_unpin(&((control *)self->state)->pin);
}

static void release_control(call *self) {
    control *progress = self->state;
    id_set_free(&progress->ended);
    json_decref(progress->refusals);
    free(progress);
}

static void reply_to_cancel(call *self) {
    if (self->arguments.ids)
        op_tally(self);
    else
        op_reply_with_job(self);
}

static call_status op_cancel(call *self) {
    if (!begin_control(self))
        return call_fail(self);
    if (self->arguments.unstarted == true)
        bulk_cancel_unstarted(&self->ids);
    else
        bulk_cancel(&self->ids, NULL);
    op_audit_jobs(self, self->op->name, &self->ids);
    if (!steps_left_by_operation().last)
        reply_to_cancel(self);
    return CALL_REPLIED;
}

static void reply_to_retry(call *self) {
    const control *progress = self->state;
    if (!self->arguments.ids) {
        op_reply_with_job(self);
        return;
    }
    id_set refused = {0};
    id_set retried = {0};
    for (size_t i = 0; i < json_array_size(progress->refusals); i++)
        id_set_add(&refused, integer_at(json_array_get(progress->refusals, i), "id"));
    id_set_add_others(&retried, &progress->ended, &refused);
    id_set_free(&refused);
    call_reply(self,
               json_pack("{soso}", "retried", id_set_to_json(&retried), "refused", json_copy(progress->refusals)));
    id_set_free(&retried);
}

static call_status op_retry(call *self) {
    if (!begin_control(self) || !store_check_disk_space(&self->why))
        return call_fail(self);
    control *progress = self->state;
    job_row job;
    if (self->arguments.ids)
        bulk_retry(&progress->ended, self->client->is_owner, progress->refusals);
    else if (!store_job_load(self->arguments.id, &job) || !change_retry(&job, self->client->is_owner, &self->why))
        return call_fail(self);
    op_audit_jobs(self, self->op->name, &progress->ended);
    reply_to_retry(self);
    /* Only a resend after a crash hears this reply, since the later steps' refusals went with that daemon. */
    if (self->arguments.ids && steps_left_by_operation().last)
        json_object_set_new(self->reply, "unconfirmed", json_true());
    return CALL_REPLIED;
}

static void send_signal(void *subject, int64_t id) {
    attempts_signal(id, (int)((call *)subject)->arguments.signal);
}

static call_status op_signal(call *self) {
    job_row job;
    if (!visibility_load_job(self->arguments.id, call_viewer(self), &job, &self->why))
        return call_fail(self);
    if (job.state != JOB_RUNNING)
        return CALL_FAIL(self, PROBLEM_CONFLICT, "job %" PRId64 " is %s; only a running job can get a signal", job.id,
                         JOB_STATE_NAMES[job.state]);
    store_after_commit(send_signal, self, job.id);
    op_audit_jobs(self, self->op->name, &self->ids);
    return op_reply_with_job(self);
}

const op_handler CONTROL_HANDLERS[] = {
    {"cancel", op_cancel, .awaits_inherited = true, .reply_size = JOB_REPLY_SIZE, .finish = reply_to_cancel,
     .leave = leave_control, .release = release_control},
    {"retry", op_retry, .reply_size = JOB_REPLY_SIZE, .finish = reply_to_retry, .leave = leave_control,
     .release = release_control},
    {"signal", op_signal, .reply_size = JOB_REPLY_SIZE},
    {0},
};
