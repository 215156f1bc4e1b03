#include "daemon/jobs/submit.h"

#include "daemon/jobs/change.h"
#include "daemon/jobs/parents.h"
#include "daemon/jobs/pool_metrics.h"
#include "daemon/jobs/queueing.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/rejections.h"
#include "daemon/jobs/visibility.h"
#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/os/crash_point.h"
#include "daemon/pools/batches.h"
#include "daemon/pools/notice_pool.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "daemon/pools/wide_pool.h"
#include "daemon/store/blobs.h"
#include "daemon/store/charges.h"
#include "daemon/store/job_rows.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/needs.h"

#include <inttypes.h>
#include <sys/param.h>

/* What the jobs of one request share. */
typedef struct {
    submission *request;
    int64_t now;
    int64_t parent;
    int64_t first_id;
    size_t edges;       /* that it has stored or left for later */
    int64_t payer;      /* whose limits apply */
    int64_t bytes_left; /* of theirs */
    problem lack_of_bytes;
    int64_t uncharged_user;
    int64_t uncharged_bytes;
    rejections rejected;
    job_blobs shared;
    int64_t stored;
    int64_t stored_with_shared_input;
    /* For the user of the last job. */
    int64_t user;
    pool *usual_pool;    /* of a job that names none */
    buffer plain_demand; /* of one without needs and locks */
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

bool submit_check_notifiers(const notify_settings *notify, bool is_for_owner, problem *why) {
    return !notify->targets.size ||
           notify_check_notifiers(&notify->targets,
                                  is_for_owner ? json_object_get(active_config()->sources, "notifiers") : NULL, why);
}

static bool check_job(const submission *request, size_t index, problem *why) {
    const job_spec *own = &request->jobs[index].spec;
    const job_spec *defaults = &request->defaults;
    const char *name = job_spec_pool(own->pool.data ? own : defaults);
    const pool *home = pools_require(name, why);
    if (!home || !resources_check_for_pool(pool_name(home), &pool_settings_of(home)->needs,
                                           own->needs.data ? &own->needs : &defaults->needs, why))
        return false;
    if (!pools_check_open_to(name, viewer_of(request) == UNSET, why))
        return false;
    /* A firing runs even if its notifier has gone. */
    if (!request->origin &&
        !submit_check_notifiers(&request->jobs[index].whole.notify, viewer_of(request) == UNSET, why))
        return false;
    return parents_check(&request->jobs[index].whole, last_id, (int64_t)index, viewer_of(request), why);
}

bool submit_check(submission *request, problem *why) {
    if (last_id == UNSET)
        last_id = store_job_highest_id();
    for (size_t i = 0; i < (request->is_uniform ? MIN(request->count, 1) : request->count); i++)
        if (!check_job(request, i, why))
            return request->is_batch && problem_blame_job(why, i);
    return store_accept_jobs(why);
}

static int64_t find_duplicate(const job_spec *spec, int64_t uid) {
    int64_t id = spec->key.data ? store_job_with_key(uid, &spec->key) : UNSET;
    return id == UNSET && spec->unique.data ? store_job_with_unique(uid, &spec->unique) : id;
}

static void fill_in_row(job_row *job, const intake *self, const job_spec *spec, int64_t uid, const pool *home) {
    *job = (job_row){.id = last_id + 1,
                     .state = JOB_NEW,
                     .ready_at = spec->delay != UNSET ? self->now + spec->delay : spec->at,
                     .last = NO_RESULT,
                     .uid = uid,
                     .priority = value_or(spec->priority, job_spec_defaults()->priority),
                     .newest_first = self->parent != UNSET && pool_settings_of(home)->type == POOL_FORK_JOIN,
                     .parent = self->parent,
                     .submitted_at = self->now,
                     .paused = spec->paused == true,
                     .has_after = (int64_t)job_spec_parent_count(spec),
                     .after_kinds = parents_kinds(spec),
                     .has_demand = spec->needs.data || spec->locks.data || self->request->batch.data,
                     .origin = self->request->origin,
                     .notifies = spec->notify.targets.size > 0};
    memcpy(job->pool, pool_name(home), sizeof job->pool);
}

static void discard_displaced(const pool *home, int64_t id) {
    job_row job;
    store_jobs_flush(); /* it may be of this request */
    if (!store_job_load(id, &job))
        return;
    change_discard(&job);
    pool_metrics_note_rejection(home);
    if (!pool_settings_of(home)->on_rejected.size)
        return;
    job_spec spec;
    store_job_load_spec(&job, true, &spec, NULL);
    rejections_report(&(rejections){.user = job.uid}, home, &spec, "discarded");
    fields_free(JOB_FIELDS, &spec);
}

static submit_result ask_executor(intake *self, pool *home, const job_row *job, const buffer *demand,
                                  const job_facts *facts) {
    submission *request = self->request;
    if (!job_is_ready(job, facts) && !facts->is_pool_closed)
        return SUBMIT_ACCEPTED;
    int64_t policy = pool_settings_of(home)->policy;
    bool discards = policy == POOL_DISCARD || policy == POOL_DISCARD_OLDEST;
    if (!facts->is_pool_closed && (policy == POOL_BLOCK || (request->feeds && !discards)))
        return backlog_is_ahead_of(home, &request->blocked)
                   ? SUBMIT_NO_ROOM
                   : queueing_offer(home, job, demand, request->feeds || job->id > self->first_id);
    int64_t displaced;
    submit_result result = queueing_submit(home, job, demand, &displaced);
    if (result == SUBMIT_DISPLACED) {
        id_set_add(&request->displaced, displaced);
        discard_displaced(home, displaced);
    }
    return result;
}

static void describe_refusal(const pool *home, problem *why) {
    executor_stats stats = executor_snapshot(pool_executor(home));
    const char *name = pool_name(home);
    if (pool_is_closed(home))
        problem_set(why, PROBLEM_SHUTDOWN, "pool %s is shut down; `jobctl pool start %s` opens it", name, name);
    else
        problem_set(why, PROBLEM_REJECTED, "pool %s is full: %" PRId64 " running, %" PRId64 " queued", name,
                    stats.active_count, stats.queue_size);
}

/* Jobs in a row of one user make one charge, since that is a statement. NULL makes the last. */
static void charge_text(intake *self, const submitted_job *entry) {
    if (entry && account_is_owner(entry->uid))
        return;
    if (!entry || entry->uid != self->uncharged_user) {
        store_jobs_flush();
        store_user_charge(self->uncharged_user, (history_size){0}, self->uncharged_bytes);
        self->uncharged_bytes = 0;
        self->uncharged_user = entry ? entry->uid : UNSET;
        if (entry)
            store_user_set_name(entry->uid, entry->whole.user.data);
    }
    self->uncharged_bytes += entry ? store_job_text_size(&entry->whole) : 0;
}

static bool check_limits(intake *self, const submitted_job *entry, problem *why) {
    if (account_is_owner(self->payer))
        return true;
    int64_t size = store_job_text_size(&entry->whole) + (int64_t)(entry->spec.env.size + entry->spec.input.size);
    if (!quota_check(self->payer, 1, why))
        return false;
    if (size <= self->bytes_left) {
        self->bytes_left -= size;
        return true;
    }
    *why = self->lack_of_bytes;
    return false;
}

static void store_new_job(intake *self, submitted_job *entry, job_row *job, const job_facts *facts) {
    const job_spec *own = &entry->spec;
    job_details details = {&entry->whole,
                           &self->request->batch,
                           {self->shared.shared_env, store_blob_intern(&own->env, self->payer),
                            store_blob_intern(&own->input, self->payer)}};
    store_blob_count_uses(details.blobs.own_env, 1);
    store_blob_count_uses(details.blobs.input, 1);
    if (!own->input.data) {
        details.blobs.input = self->shared.input;
        self->stored_with_shared_input++;
    }
    charge_text(self, entry);
    self->stored++;
    entry->id = last_id = job->id;
    if (job->has_after)
        EACH_AFTER_KIND (kind)
            parents_link(&entry->whole, kind, job->id, self->edges);
    self->edges += (size_t)job->has_after;
    lifecycle_add(job, entry->outcome == OUTCOME_DISCARDED ? JOB_EVENT_DISCARD : JOB_EVENT_SUBMIT, facts, &details);
}

/* Whether admitting the job takes other statements than its insert. */
static bool needs_database(const submitted_job *entry) {
    const job_spec *spec = &entry->whole;
    return spec->key.data || spec->unique.data || job_spec_parent_count(spec) || entry->spec.env.size ||
           entry->spec.input.size;
}

/* Not a job that is owed anything which only the daemon can see to. */
static bool caller_may_run(const submission *request, const submitted_job *entry, const pool *home) {
    const job_spec *spec = &entry->whole;
    return !request->is_batch && !request->origin && !request->batch.data && !spec->key.data && !spec->unique.data &&
           spec->merge_output != true && !spec->needs.size && !spec->locks.size && !spec->notify.targets.size &&
           !spec->env_file.data && !spec->cluster_job.data && !pool_settings_of(home)->needs.size &&
           entry->uid == request->submitter;
}

/* Returns what holds from now on. A name that is used again does not bring an old failFast with it. */
static batch_settings configure_batch(const submission *request, int64_t uid) {
    batch_id batch = {request->batch.data, uid};
    batch_settings stored = store_batch_load(batch);
    batch_settings settings = request->batch_changes ? *request->batch_changes : NO_BATCH_SETTINGS;
    if (settings.fail_fast == UNSET && stored.fail_fast == true && !store_batch_has_unfinished(batch))
        settings.fail_fast = false;
    fields_copy_missing(BATCH_FIELDS, &settings, &stored);
    batches_configure(batch, settings);
    return store_batch_load(batch);
}

static void turn_to_user(intake *self, const submitted_job *entry) {
    submission *request = self->request;
    self->user = entry->uid;
    self->usual_pool = pools_find(DEFAULT_POOL);
    buffer_free(&self->plain_demand);
    demand_build(&self->plain_demand, store_demand_user(entry->uid), &(buffer){0}, &(buffer){0}, &request->batch);
    if (!request->batch.data)
        return;
    store_jobs_flush();
    request->batch_settings = configure_batch(request, entry->uid);
    int64_t max_running = request->batch_settings.max_running;
    if (account_is_owner(entry->uid) && !request->defaults.pool.data && wide_pool_is_for(max_running))
        self->usual_pool = wide_pool_open();
    if (request->is_batch && !request->warning.size)
        batches_warn_of_fewer(&request->warning,
                              entry->whole.pool.data ? pools_find(entry->whole.pool.data) : self->usual_pool,
                              entry->uid, max_running);
}

/* False if the request must wait for room. */
static bool admit(intake *self, submitted_job *entry) {
    submission *request = self->request;
    const job_spec *spec = &entry->whole;
    if (entry->uid != self->user)
        turn_to_user(self, entry);
    pool *home = spec->pool.data ? pools_find(spec->pool.data) : self->usual_pool;
    job_facts facts = {.now = self->now, .is_pool_closed = pool_is_closed(home)};
    problem why;
    if (needs_database(entry))
        store_jobs_flush();
    entry->id = find_duplicate(spec, entry->uid);
    entry->outcome = entry->id == UNSET ? OUTCOME_ACCEPTED : OUTCOME_DUPLICATE;
    if (entry->outcome == OUTCOME_DUPLICATE)
        return true;
    if (!check_limits(self, entry, &why) || !parents_sum_up(spec, self->edges, &facts.parents, &why)) {
        refuse_job(entry, &why);
        return true;
    }

    job_row job;
    fill_in_row(&job, self, spec, entry->uid, home);
    buffer demand = {0};
    if (spec->needs.size || spec->locks.size)
        demand_build(&demand, store_demand_user(entry->uid), &spec->needs, &spec->locks, &request->batch);
    submit_result result = ask_executor(self, home, &job, demand.size ? &demand : &self->plain_demand, &facts);
    buffer_free(&demand);
    if (result == SUBMIT_CALLER_RUNS && caller_may_run(request, entry, home)) {
        entry->outcome = OUTCOME_CALLER_RUNS;
        return true;
    }
    if (result == SUBMIT_CALLER_RUNS || result == SUBMIT_REJECTED || result == SUBMIT_SHUTDOWN) {
        describe_refusal(home, &why);
        refuse_job(entry, &why);
        rejections_report(&self->rejected, home, spec, problem_code_name(why.code));
        return true;
    }
    if (result == SUBMIT_NO_ROOM && entry == request->jobs && !request->feeds) {
        backlog_block(home, &request->blocked);
        return false;
    }
    if (result == SUBMIT_DISCARDED) {
        entry->outcome = OUTCOME_DISCARDED;
        rejections_report(&self->rejected, home, spec, "discarded");
    }
    facts.queue_wait = queueing_wait_after(result);
    store_new_job(self, entry, &job, &facts);
    if (result == SUBMIT_NO_ROOM) /* those ahead of it may be gone */
        pool_notify(home, POOL_MAY_HAVE_ROOM);
    return true;
}

static void pass_committed_point(void *unused, int64_t unused_too) {
    (void)unused, (void)unused_too;
    CRASH_POINT("submit-committed");
}

submission_status submit_jobs(submission *request, store_op *op, problem *why) {
    request->blocked.op = op;
    id_set_free(&request->displaced);
    intake self = {.request = request, .now = clock_wall_ms(), .parent = UNSET, .user = UNSET};
    job_row caller;
    if (request->caller != UNSET && visibility_load_job(request->caller, viewer_of(request), &caller, why) &&
        caller.state == JOB_RUNNING)
        self.parent = caller.id;
    if (!submit_check(request, why))
        return SUBMISSION_FAILED;

    self.first_id = last_id + 1;
    self.payer = request->origin ? request->jobs->uid : request->submitter;
    self.bytes_left = quota_bytes_left(self.payer, &self.lack_of_bytes) -
                      (int64_t)(request->defaults.env.size + request->defaults.input.size);
    self.rejected = (rejections){self.payer, &request->defaults, request->memory, .shared = NULL};
    self.shared.shared_env = store_blob_intern(&request->defaults.env, self.payer);
    self.shared.input = store_blob_intern(&request->defaults.input, self.payer);
    bool admitted = true;
    for (size_t i = 0; admitted && i < request->count; i++) {
        free(request->jobs[i].refusal);
        request->jobs[i].refusal = NULL;
        admitted = admit(&self, &request->jobs[i]);
    }
    charge_text(&self, NULL);
    rejections_end(&self.rejected);
    if (self.stored && request->batch.data)
        store_batch_add_span(&request->batch, request->submitter, last_id - self.stored + 1, last_id);
    else if (request->batch.data)
        batches_forget_if_empty(request->batch.data);
    buffer_free(&self.plain_demand);
    store_blob_count_uses(self.shared.shared_env, self.stored);
    store_blob_count_uses(self.shared.input, self.stored_with_shared_input);
    CRASH_POINT("submit-written");
    store_after_commit(pass_committed_point, NULL, 0);
    return admitted ? SUBMISSION_DONE : SUBMISSION_BLOCKED;
}

int64_t submit_notice(const job_spec *spec, int64_t uid) {
    last_id = last_id == UNSET ? store_job_highest_id() : last_id;
    pool *home = notice_pool_open();
    submission request = {.origin = ORIGIN_NOTICE};
    submitted_job entry = {.spec = *spec, .whole = *spec, .uid = uid};
    intake self = {&request, clock_wall_ms(), UNSET, .payer = uid, .shared = {UNSET, UNSET, UNSET}};
    job_row job;
    fill_in_row(&job, &self, spec, uid, home);
    buffer demand = {0};
    store_job_load_demand(&job, &demand);
    job_facts facts = {.now = self.now, .queue_wait = queueing_wait_after(queueing_offer(home, &job, &demand, true))};
    store_new_job(&self, &entry, &job, &facts);
    charge_text(&self, NULL);
    buffer_free(&demand);
    return job.id;
}

void submission_free(submission *self) {
    for (size_t i = 0; i < self->count; i++) {
        fields_free(JOB_FIELDS, &self->jobs[i].spec);
        free(self->jobs[i].refusal);
    }
    free(self->jobs);
    fields_free(JOB_FIELDS, &self->defaults);
    buffer_free(&self->batch);
    buffer_free(&self->warning);
    id_set_free(&self->displaced);
}
