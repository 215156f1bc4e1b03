/* The ops that change jobs: cancel, retry, update, pause, resume, first and signal. */
#include "daemon/attempts/attempt.h"
#include "daemon/jobs/bulk.h"
#include "daemon/jobs/change.h"
#include "daemon/jobs/steering.h"
#include "daemon/jobs/update.h"
#include "daemon/jobs/visibility.h"
#include "daemon/pools/resources.h"
#include "daemon/server/handlers.h"
#include "daemon/store/users.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/needs.h"
#include "proto/phrases.h"

#include <inttypes.h>

typedef struct {
    job_pin pin;    /* so that the jobs are still there for the reply */
    id_set targets; /* the jobs that it is to change */
    id_set unneeded;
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

static bool begin_control(call *self, bool is_for_ended) {
    if (id_set_size(&self->ids) > MOST_JOBS_IN_A_REQUEST)
        return FAIL(&self->why, PROBLEM_TOO_LARGE, "one request may name at most %d jobs", MOST_JOBS_IN_A_REQUEST);
    job_tally tally;
    if (!op_tally_named_jobs(self, &tally))
        return false;
    control *progress = self->state = self->state ? self->state : memory_zeroed(sizeof *progress);
    id_set_free(&progress->targets);
    id_set_free(&progress->unneeded);
    if (is_for_ended)
        id_set_add_all(&progress->unneeded, &tally.unneeded);
    id_set_add_others(&progress->targets, is_for_ended ? &tally.ended : &self->ids, &progress->unneeded);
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
    id_set_free(&progress->targets);
    id_set_free(&progress->unneeded);
    json_decref(progress->refusals);
    free(progress);
}

static void reply_to_cancel(call *self) {
    if (self->arguments.id == UNSET)
        op_tally(self);
    else
        op_reply_with_job(self);
}

static call_status op_cancel(call *self) {
    if (!op_find_named_jobs(self))
        return op_unfinished(self);
    if (!begin_control(self, false))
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

typedef struct {
    const char *op;
    intent_action action;
    const char *done; /* the reply's name for the jobs that were changed */
} change_kind;

static change_kind kind_of(const call *self) {
    static const change_kind kinds[] = {{"retry", INTENT_RETRY, "retried"},
                                        {"update", INTENT_UPDATE, "updated"},
                                        {"pause", INTENT_PAUSE, "paused"},
                                        {"resume", INTENT_RESUME, "resumed"},
                                        {"first", INTENT_FIRST, "moved"}};
    const change_kind *kind = kinds;
    while (strcmp(kind->op, self->op->name) != 0)
        kind++;
    return *kind;
}

static void reply_to_change(call *self) {
    const control *progress = self->state;
    if (self->arguments.id != UNSET) {
        op_reply_with_job(self);
        return;
    }
    id_set refused = {0};
    id_set done = {0};
    for (size_t i = 0; i < json_array_size(progress->refusals); i++)
        id_set_add(&refused, integer_at(json_array_get(progress->refusals, i), "id"));
    id_set_add_others(&done, &progress->targets, &refused);
    const json_t *error = json_object_get(json_array_get(progress->refusals, 0), "error");
    if (error && !done.count && kind_of(self).action != INTENT_RETRY)
        CALL_FAIL(self, problem_code_from_name(text_at(error, "code")), "%s", text_at(error, "message"));
    else
        call_reply(self, json_pack("{sososo*}", kind_of(self).done, id_set_to_json(&done), "refused",
                                   json_copy(progress->refusals), "unneeded",
                                   progress->unneeded.count ? id_set_to_json(&progress->unneeded) : NULL));
    id_set_free(&refused);
    id_set_free(&done);
}

static bool change_named_job(call *self, intent_action action, const json_t *details) {
    job_row job;
    store_job_load(self->arguments.id, &job);
    return action == INTENT_RETRY ? change_retry(&job, self->client->is_owner, &self->why)
                                  : steering_apply(&job, action, details, &self->why);
}

static call_status op_change(call *self) {
    intent_action action = kind_of(self).action;
    if (!op_find_named_jobs(self))
        return op_unfinished(self);
    bool adds_work = action == INTENT_RETRY || action == INTENT_UPDATE;
    if (!begin_control(self, action == INTENT_RETRY) || (adds_work && !store_check_disk_space(&self->why)))
        return call_fail(self);
    control *progress = self->state;
    json_t *details = steering_describe(action, self->client->uid, self->arguments.set);
    if (self->arguments.id == UNSET)
        bulk_change(&progress->targets, action, details, progress->refusals);
    else
        self->has_failed = !change_named_job(self, action, details);
    json_decref(details);
    if (self->has_failed)
        return CALL_REPLIED;
    reply_to_change(self);
    if (!self->has_failed)
        op_audit_jobs(self, self->op->name, &progress->targets);
    /* Only a resend after a crash hears this reply, since the later steps' refusals went with that daemon. */
    if (self->arguments.id == UNSET && steps_left_by_operation().last)
        json_object_set_new(self->reply, "unconfirmed", json_true());
    return CALL_REPLIED;
}

static bool op_update_parse(call *self, const json_t *job) {
    (void)job;
    if (!update_check(self->arguments.set, self->client->is_owner, &self->why))
        return false;
    buffer needs = {0};
    const json_t *named = json_object_get(self->arguments.set, "needs");
    if (named && !json_is_null(named) && needs_from_json(named, &needs, &self->why) && resources_expect(needs.data))
        call_prepare_in(self, BLOCKING_GPUS, op_await_gpus);
    buffer_free(&needs);
    return true;
}

static void send_signal(void *subject, int64_t id) {
    attempts_signal(id, (int)((call *)subject)->arguments.signal);
}

static call_status op_signal(call *self) {
    job_row job;
    if (!visibility_load_job(self->arguments.id, call_viewer(self), &job, &self->why))
        return call_fail(self);
    if (job.state != JOB_RUNNING)
        return CALL_FAIL(self, PROBLEM_CONFLICT, PHRASE_SIGNAL_NEEDS_RUNNING_JOB, job.id, JOB_STATE_NAMES[job.state]);
    store_after_commit(send_signal, self, job.id);
    op_audit_jobs(self, self->op->name, &self->ids);
    return op_reply_with_job(self);
}

#define FOR_SETS .reply_size = JOB_REPLY_SIZE, .leave = leave_control, .release = release_control

const op_handler CONTROL_HANDLERS[] = {
    {"cancel", op_cancel, .awaits_inherited = true, .finish = reply_to_cancel, FOR_SETS},
    {"retry", op_change, .finish = reply_to_change, FOR_SETS},
    {"update", op_change, .parse = op_update_parse, .finish = reply_to_change, FOR_SETS},
    {"pause", op_change, .finish = reply_to_change, FOR_SETS},
    {"resume", op_change, .finish = reply_to_change, FOR_SETS},
    {"first", op_change, .finish = reply_to_change, FOR_SETS},
    {"signal", op_signal, .reply_size = JOB_REPLY_SIZE},
    {0},
};
