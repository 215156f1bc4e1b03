/* notify: a trial of a target. */
#include "daemon/jobs/notices.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/submit.h"
#include "daemon/server/handlers.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

/* As a job that asks for the notice, so that the same rules hold. */
static bool op_notify_parse(call *self, const json_t *fields) {
    static const char *const taken[] = {"cwd", "env", "umask", "pool", "user"};
    json_t *job = json_pack("{sss[o]}", "command", "true", "notify",
                            text_to_json(self->arguments.target.data, self->arguments.target.size));
    json_t *rest = json_copy((json_t *)fields);
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        json_object_set(job, taken[i], json_object_get(rest, taken[i]));
        json_object_del(rest, taken[i]);
    }
    bool is_valid = json_object_size(rest) ? FAIL_BAD(&self->why, "notify takes no field \"%.80s\"",
                                                      json_object_iter_key(json_object_iter(rest)))
                                           : op_submit_parse(self, job);
    json_decref(rest);
    json_decref(job);
    return is_valid;
}

static call_status op_notify(call *self) {
    submission *request = self->state;
    const submitted_job *job = request->jobs;
    if (!submit_check(request, &self->why) || !quota_check(job->uid, 1, &self->why) ||
        (int64_t)job->whole.env.size >= quota_bytes_left(job->uid, &self->why))
        return call_fail(self);
    int64_t id = notices_add_trial(&job->whole, job->uid);
    call_hold(self, id, id);
    return call_reply(self, json_pack("{sI}", "id", (json_int_t)id));
}

const op_handler NOTIFY_HANDLERS[] = {
    {"notify", op_notify, .parse = op_notify_parse, .release = op_submit_release},
    {0},
};
