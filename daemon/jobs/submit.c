#include "daemon/jobs/submit.h"

#include "conf/calendar/schedule_rule.h"
#include "daemon/attempts/hooks.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/report.h"
#include "daemon/os/accounts.h"
#include "daemon/os/crash_point.h"
#include "daemon/store/blobs.h"
#include "daemon/store/edges.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"

#include <inttypes.h>

/* What the jobs of one request share. */
typedef struct {
    submission *request;
    int64_t now;
    int64_t parent;
    job_blobs shared;
    int64_t stored;
    int64_t stored_with_shared_input;
} intake;

/* An id from a transaction that was rolled back is not used again: a worker may still hold it. */
static int64_t last_id = UNSET;

static void refuse_job(submitted_job *job, const problem *why) {
    job->outcome = OUTCOME_REFUSED;
    job->refusal = memory_zeroed(sizeof *why);
    *job->refusal = *why;
}

/* Whose jobs the request may name; UNSET for everyone's. */
static int64_t viewer_of(const submission *request) {
    return request->submitter == account_of_owner()->uid ? UNSET : request->submitter;
}

static bool check_job(const submission *request, size_t index, problem *why) {
    const job_spec *own = &request->jobs[index].spec;
    const job_spec *defaults = &request->defaults;
    const char *name = job_spec_pool(own->pool.data ? own : defaults);
    if (!pools_require(name, why))
        return false;
    if (viewer_of(request) != UNSET && strcmp(name, CRON_POOL) == 0)
        return FAIL(why, PROBLEM_DENIED, "pool " CRON_POOL " is only for crontabs and the daemon's owner");
    size_t count;
    const int64_t *after = job_spec_after(own->after.data ? own : defaults, &count);
    job_row parent;
    for (size_t i = 0; i < count; i++) {
        bool is_earlier_in_request = after[i] > last_id && after[i] <= last_id + (int64_t)index;
        if (!is_earlier_in_request && !report_load_visible(after[i], viewer_of(request), &parent, why))
            return FAIL_AT(why, "after: ");
    }
    return true;
}

bool submit_check(submission *request, problem *why) {
    if (last_id == UNSET)
        last_id = store_job_highest_id();
    for (size_t i = 0; i < request->count; i++)
        if (!check_job(request, i, why))
            return request->is_batch && FAIL_AT(why, "job %zu: ", i + 1);
    return store_accept_jobs(why);
}

static int64_t find_duplicate(const job_spec *spec, int64_t uid) {
    int64_t id = spec->key.data ? store_job_with_key(uid, &spec->key) : UNSET;
    return id == UNSET && spec->unique.data ? store_job_with_unique(uid, &spec->unique) : id;
}

static edge_state edge_to(const job_row *parent) {
    return parent->state == JOB_SUCCEEDED ? EDGE_MET : job_state_has_ended(parent->state) ? EDGE_BROKEN : EDGE_PENDING;
}

/* The worst state of the job's edges. With a `child`, it also stores them. */
static bool visit_parents(const job_spec *spec, int64_t child, edge_state *worst, problem *why) {
    size_t count;
    const int64_t *after = job_spec_after(spec, &count);
    *worst = EDGE_MET;
    for (size_t i = 0; i < count; i++) {
        job_row parent;
        if (!report_load_visible(after[i], UNSET, &parent, why))
            return FAIL_AT(why, "after: ");
        edge_state state = edge_to(&parent);
        if (state != EDGE_MET && *worst != EDGE_BROKEN)
            *worst = state;
        if (child != UNSET)
            store_edge_add(parent.id, child, state);
    }
    return true;
}

static job_row new_row(const intake *self, const job_spec *spec, int64_t uid, const pool *home, edge_state parents) {
    job_row job = {.id = last_id + 1,
                   .state = JOB_WAITING,
                   .ready_at = spec->delay != UNSET ? self->now + spec->delay : spec->at,
                   .last = NO_RESULT,
                   .uid = uid,
                   .priority = value_or(spec->priority, 0),
                   .newest_first = self->parent != UNSET && home->settings.type == POOL_FORK_JOIN,
                   .parent = self->parent,
                   .submitted_at = self->now,
                   .retries = value_or(spec->retries, 0),
                   .has_after = spec->after.size > 0,
                   .origin = self->request->origin};
    memcpy(job.pool, home->name, sizeof job.pool);
    if (parents == EDGE_BROKEN)
        job.state = JOB_SKIPPED;
    else if (parents == EDGE_PENDING)
        job.waits_for = WAITS_FOR_JOBS;
    else if (job.ready_at > self->now)
        job.waits_for = WAITS_FOR_TIME;
    else
        job.state = JOB_QUEUED;
    return job;
}

static void report_rejection(const pool *home, const job_spec *spec, const buffer *shared_env, const char *reason) {
    if (!home->settings.on_rejected.size)
        return;
    job_spec whole = *spec;
    whole.env = (buffer){0};
    environment_merge(&whole.env, shared_env, &spec->env);
    hook *call = hook_create("onRejected", &home->settings.on_rejected, home->name, report_request(&whole));
    hook_add_variable(call, "JOBD_REASON", reason);
    hook_start_after_commit(call);
    buffer_free(&whole.env);
}

static void discard_displaced(pool *home, task displaced) {
    job_row job;
    if (!store_job_load(task_id(displaced), &job))
        return;
    lifecycle_discard(home, &job);
    if (!home->settings.on_rejected.size)
        return;
    job_spec spec;
    store_job_load_spec(&job, true, &spec, NULL);
    report_rejection(home, &spec, &(buffer){0}, "discarded");
    fields_free(JOB_FIELDS, &spec);
}

static submit_result ask_executor(submission *request, pool *home, const job_row *job) {
    int64_t policy = home->settings.policy;
    bool discards = policy == POOL_DISCARD || policy == POOL_DISCARD_OLDEST;
    task displaced;
    if (!home->closed && (policy == POOL_BLOCK || (request->feeds && !discards)))
        return backlog_is_ahead_of(home, &request->blocked) ? SUBMIT_NO_ROOM
                                                            : executor_offer(home->executor, task_of_job(job));
    submit_result result = executor_submit(home->executor, task_of_job(job), &displaced);
    if (result == SUBMIT_DISPLACED) {
        id_set_add(&request->displaced, task_id(displaced));
        discard_displaced(home, displaced);
    }
    return result;
}

static void describe_refusal(const pool *home, problem *why) {
    executor_stats stats = executor_snapshot(home->executor);
    if (home->closed)
        problem_set(why, PROBLEM_SHUTDOWN, "pool %s is shut down; `jobctl pool start %s` opens it", home->name,
                    home->name);
    else
        problem_set(why, PROBLEM_REJECTED, "pool %s is full: %" PRId64 " running, %" PRId64 " queued", home->name,
                    stats.active_count, stats.queue_size);
}

static void store_new_job(intake *self, job_row *job, const job_spec *spec, const job_spec *own) {
    if (job_state_has_ended(job->state))
        job->last.finished_at = self->now;
    job_blobs blobs = {self->shared.shared_env, store_blob_intern(&own->env), store_blob_intern(&own->input)};
    store_blob_count_uses(blobs.own_env, 1);
    store_blob_count_uses(blobs.input, 1);
    if (!own->input.data) {
        blobs.input = self->shared.input;
        self->stored_with_shared_input++;
    }
    self->stored++;
    last_id = job->id;
    store_job_insert(job, spec, &self->request->batch, &blobs);
    edge_state worst;
    problem unreachable;
    visit_parents(spec, job->id, &worst, &unreachable);
    lifecycle_announce_new(job);
}

/* False if the request must wait for room. */
static bool admit(intake *self, submitted_job *entry) {
    submission *request = self->request;
    const job_spec *spec = &entry->whole;
    pool *home = pools_find(job_spec_pool(spec));
    problem why;
    edge_state parents;
    entry->id = find_duplicate(spec, entry->uid);
    entry->outcome = entry->id == UNSET ? OUTCOME_ACCEPTED : OUTCOME_DUPLICATE;
    if (entry->outcome == OUTCOME_DUPLICATE)
        return true;
    if (!quota_check(request->submitter, 1, &why) || !visit_parents(spec, UNSET, &parents, &why)) {
        refuse_job(entry, &why);
        return true;
    }

    job_row job = new_row(self, spec, entry->uid, home, parents);
    submit_result result =
        job.state == JOB_QUEUED || home->closed ? ask_executor(request, home, &job) : SUBMIT_ACCEPTED;
    if (result == SUBMIT_CALLER_RUNS && !request->is_batch && !request->origin && !spec->key.data &&
        !spec->unique.data && entry->uid == request->submitter) {
        entry->outcome = OUTCOME_CALLER_RUNS;
        return true;
    }
    if (result == SUBMIT_CALLER_RUNS || result == SUBMIT_REJECTED || result == SUBMIT_SHUTDOWN) {
        describe_refusal(home, &why);
        refuse_job(entry, &why);
        report_rejection(home, spec, &request->defaults.env, problem_code_name(why.code));
        return true;
    }
    if (result == SUBMIT_NO_ROOM && entry == request->jobs && !request->feeds) {
        backlog_block(home, &request->blocked);
        return false;
    }
    if (result == SUBMIT_NO_ROOM) {
        job.state = JOB_WAITING;
        job.waits_for = WAITS_FOR_ROOM;
        backlog_refill(home);
    } else if (result == SUBMIT_DISCARDED) {
        job.state = JOB_DISCARDED;
        entry->outcome = OUTCOME_DISCARDED;
        report_rejection(home, spec, &request->defaults.env, "discarded");
    } else if (job.state == JOB_QUEUED) {
        lifecycle_note_admitted(home, &job);
    }
    entry->id = job.id;
    store_new_job(self, &job, spec, &entry->spec);
    return true;
}

static void pass_committed_point(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    CRASH_POINT("submit-committed");
}

submission_status submit_jobs(submission *request, store_op *op, problem *why) {
    request->blocked.op = op;
    id_set_free(&request->displaced);
    intake self = {.request = request, .now = clock_wall_ms(), .parent = UNSET};
    job_row caller;
    if (request->caller != UNSET && report_load_visible(request->caller, viewer_of(request), &caller, why) &&
        caller.state == JOB_RUNNING)
        self.parent = caller.id;
    if (!submit_check(request, why))
        return SUBMISSION_FAILED;

    self.shared.shared_env = store_blob_intern(&request->defaults.env);
    self.shared.input = store_blob_intern(&request->defaults.input);
    bool admitted = true;
    for (size_t i = 0; admitted && i < request->count; i++) {
        free(request->jobs[i].refusal);
        request->jobs[i].refusal = NULL;
        admitted = admit(&self, &request->jobs[i]);
    }
    if (self.stored && request->batch.data)
        store_batch_add(&request->batch, last_id - self.stored + 1, last_id);
    store_blob_count_uses(self.shared.shared_env, self.stored);
    store_blob_count_uses(self.shared.input, self.stored_with_shared_input);
    CRASH_POINT("submit-written");
    store_defer(pass_committed_point, NULL, NULL, 0);
    return admitted ? SUBMISSION_DONE : SUBMISSION_BLOCKED;
}

void submission_free(submission *self) {
    for (size_t i = 0; i < self->count; i++) {
        fields_free(JOB_FIELDS, &self->jobs[i].spec);
        free(self->jobs[i].refusal);
    }
    free(self->jobs);
    fields_free(JOB_FIELDS, &self->defaults);
    buffer_free(&self->batch);
    id_set_free(&self->displaced);
}
