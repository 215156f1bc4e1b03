#include "daemon/jobs/rejections.h"

#include "daemon/attempts/hook_queue.h"
#include "daemon/jobs/pool_metrics.h"
#include "daemon/jobs/report.h"
#include "daemon/os/usage.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/frame.h"

#include <stdatomic.h>

/* A request's default input and environment, held once for all its hooks. */
typedef struct shared_fields {
    atomic_int references;
    int64_t user;
    buffer input;
    buffer env;
} shared_fields;

/* A hook's input is made when its turn comes. */
typedef struct {
    job_spec spec;
    shared_fields *shared; /* or NULL */
    bool uses_shared_input;
} rejected_job;

static void release_shared(shared_fields *self) {
    if (!self || --self->references)
        return;
    usage_add(self->user, USAGE_MEMORY, -(int64_t)(self->input.size + self->env.size));
    buffer_free(&self->input);
    buffer_free(&self->env);
    free(self);
}

static shared_fields *share_defaults(rejections *self) {
    if (!self->shared) {
        const job_spec *defaults = self->defaults;
        self->shared = memory_zeroed(sizeof *self->shared);
        *self->shared = (shared_fields){.references = 1, .user = self->user};
        buffer_add(&self->shared->input, defaults->input.data, defaults->input.size);
        buffer_add(&self->shared->env, defaults->env.data, defaults->env.size);
        usage_add(self->user, USAGE_MEMORY, (int64_t)(defaults->input.size + defaults->env.size));
    }
    self->shared->references++;
    return self->shared;
}

static void run(hook *call, void *subject) {
    const rejected_job *job = subject;
    job_spec whole = job->spec;
    whole.env = (buffer){0};
    environment_merge(&whole.env, job->shared ? &job->shared->env : &(buffer){0}, &job->spec.env);
    if (job->shared && job->uses_shared_input)
        whole.input = job->shared->input;
    json_t *request = report_request(&whole);
    frame_add_line(&hook_spec(call)->input, request);
    json_decref(request);
    buffer_free(&whole.env);
    hook_run_and_log(call);
}

static void release(void *subject) {
    rejected_job *job = subject;
    release_shared(job->shared);
    fields_free(JOB_FIELDS, &job->spec);
    free(job);
}

void rejections_report(rejections *self, const pool *home, const job_spec *spec, const char *reason) {
    pool_metrics_note_rejection(home);
    const buffer *command = &pool_settings_of(home)->on_rejected;
    if (!command->size || !hook_queue_has_room(self->user, self->exempt, pool_name(home), "onRejected"))
        return;
    rejected_job *job = memory_zeroed(sizeof *job);
    job->shared = self->defaults ? share_defaults(self) : NULL;
    job->uses_shared_input = self->defaults && spec->input.data && spec->input.data == self->defaults->input.data;
    job_spec own = *spec;
    own.input = job->uses_shared_input ? (buffer){0} : own.input;
    fields_init(JOB_FIELDS, &job->spec);
    fields_copy_missing(JOB_FIELDS, &job->spec, &own);
    size_t size = 0;
    for (const field *each = JOB_FIELDS; each->name; each++)
        size += field_is_number(each) ? 0 : ((const buffer *)field_member(each, &own))->size;
    hook *call = hook_create("onRejected", command, pool_name(home), NULL);
    hook_add_variable(call, "JOBD_REASON", reason);
    hook_set_cause(call, self->user);
    hook_queue_add_request((hook_request){call, run, release, job, size});
}

void rejections_end(rejections *self) {
    release_shared(self->shared);
}
