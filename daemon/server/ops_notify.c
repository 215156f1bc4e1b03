/* notify: a trial of a target, or one attempt to deliver a cluster's notice. */
#include "daemon/jobs/notices.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/submit.h"
#include "daemon/os/accounts.h"
#include "daemon/server/handlers.h"
#include "daemon/store/job_rows.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"

static bool check_message(const json_t *message, problem *why) {
    static const char *const texts[] = {"id", "host", "output"};
    size_t length = strlen(text_at(message, "event"));
    if (!length || length >= sizeof(notice_row){0}.event)
        return FAIL_BAD(why, "message: needs an event, such as failure");
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (json_object_get(message, texts[i]) && !json_is_string(json_object_get(message, texts[i])))
            return FAIL_BAD(why, "message: %s must be a string", texts[i]);
    return true;
}

static bool op_notify_parse(call *self, const json_t *fields) {
    const json_t *message = self->arguments.message;
    if (!self->client->is_owner && (message || json_object_get(fields, "key") || json_object_get(fields, "clusterJob")))
        return FAIL(&self->why, PROBLEM_DENIED, "only the daemon's owner may give notify a message, key or clusterJob");
    if (message && !check_message(message, &self->why))
        return false;
    json_t *job = request_trial_as_job(&self->arguments, fields, &self->why);
    bool is_valid = job && op_submit_parse(self, job);
    json_decref(job);
    return is_valid;
}

static bool check_trial(submission *request, problem *why) {
    const submitted_job *job = request->jobs;
    return submit_check(request, why) && quota_check(job->uid, 1, why) &&
           (int64_t)job->whole.env.size < quota_bytes_left(job->uid, why);
}

/* Its job may have run on another node, in a pool that this daemon lacks. */
static bool check_for_cluster(const job_spec *asker, int64_t sender, problem *why) {
    return submit_check_notifiers(&asker->notify, true, why) && store_accept_jobs(why) &&
           quota_check_notice(sender, why);
}

static call_status op_notify(call *self) {
    submission *request = self->state;
    const submitted_job *job = request->jobs;
    const json_t *message = self->arguments.message;
    bool is_for_notifier = notify_target_kind(self->arguments.target.data, NULL) == TARGET_NOTIFIER;
    int64_t sender = is_for_notifier ? account_of_owner()->id : job->uid;
    int64_t id = job->whole.key.data ? store_job_with_key(sender, &job->whole.key) : UNSET;
    if (id == UNSET) {
        if (!(message ? check_for_cluster(&job->whole, sender, &self->why) : check_trial(request, &self->why)))
            return call_fail(self);
        id = notices_add_single(&job->whole, job->uid, message);
    }
    call_hold(self, id, id);
    return call_reply(self, json_pack("{sI}", "id", (json_int_t)id));
}

const op_handler NOTIFY_HANDLERS[] = {
    {"notify", op_notify, .parse = op_notify_parse, .release = op_submit_release},
    {0},
};
