#include "daemon/jobs/update.h"

#include "daemon/jobs/change.h"
#include "daemon/jobs/dependencies.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/jobs/parents.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/submit.h"
#include "daemon/os/accounts.h"
#include "daemon/os/crash_point.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "daemon/store/charges.h"
#include "daemon/store/job_changes.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/schedule_rows.h"
#include "proto/base/clock.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/job_update.h"
#include "proto/needs.h"
#include "proto/phrases.h"

#include <inttypes.h>

typedef struct {
    job_row *job;
    int64_t asker;
    json_t *named;  /* the set, and as nulls the fields that it pushes out */
    job_spec given; /* what the set has */
    job_spec whole; /* the job as it will be; its `env` and `stdin` only if those are named */
    int64_t size_before;
} update;

bool update_check(const json_t *set, bool is_for_owner, problem *why) {
    job_spec given;
    bool is_valid = job_update_read(set, &given, why) &&
                    (is_for_owner || !json_object_get(set, "clusterJob") ||
                     FAIL(why, PROBLEM_DENIED, "clusterJob: only the daemon's owner may change this field")) &&
                    job_spec_check_for_daemon(&given, is_for_owner, why);
    fields_free(JOB_FIELDS, &given);
    return is_valid || FAIL_AT(why, "set: ");
}

static bool names(const update *self, const char *name) {
    return json_object_get(self->named, name) != NULL;
}

static bool names_parents(const update *self) {
    return names(self, "after") || names(self, "afterAny") || names(self, "afterFailure");
}

/* Those are looked at only when the job ends. */
static bool names_only_notices(const update *self) {
    return json_object_size(self->named) == (size_t)names(self, "notify") + names(self, "notifyOn");
}

/* Variables and needs are laid over the job's name by name. */
static void merge(update *self) {
    job_spec *whole = &self->whole;
    store_job_load_spec(self->job, self->given.env.data, whole, NULL);
    self->size_before = store_job_text_size(whole) + EDGE_BYTES * self->job->has_after;
    if (names_parents(self))
        EACH_AFTER_KIND (kind)
            store_edges_parents(self->job->id, kind, field_member(job_spec_after_field(kind), whole));
    problem never;
    for (const field *each = JOB_FIELDS; each->name; each++) {
        const json_t *value = json_object_get(self->named, each->name);
        if (each->kind == FIELD_NEEDS && self->given.needs.size) {
            needs_lay_over(&whole->needs, self->given.needs.data);
        } else if (each->kind == FIELD_ENVIRONMENT && self->given.env.data) {
            buffer before = whole->env;
            whole->env = (buffer){0};
            environment_merge(&whole->env, &before, &self->given.env);
            buffer_free(&before);
        } else if (value) {
            field_parse(each, whole, value, &never);
        }
    }
    fields_copy_missing(JOB_FIELDS, whole, job_spec_defaults());
}

static int64_t size_after(const update *self) {
    return store_job_text_size(&self->whole) + (names_parents(self) ? 0 : EDGE_BYTES * self->job->has_after);
}

static bool check_pool(const update *self, problem *why) {
    const char *name = self->whole.pool.data;
    if (!pools_check_open_to(name, account_is_owner(self->asker), why))
        return false;
    if (!names(self, "pool") && !names(self, "needs"))
        return true;
    const pool *home = pools_require(name, why);
    if (!home)
        return false;
    if (pool_is_closed(home))
        return FAIL(why, PROBLEM_SHUTDOWN, "pool %s is shut down; `jobctl pool start %s` opens it", name, name);
    return resources_check_for_pool(name, &pool_settings_of(home)->needs, &self->whole.needs, why);
}

static bool check_parents(const update *self, problem *why) {
    int64_t id = self->job->id;
    if (!names_parents(self))
        return true;
    if (store_edges_are_to_come(id))
        return FAIL(why, PROBLEM_CONFLICT, PHRASE_PARENTS_TO_COME, id);
    if (!parents_check(&self->given, store_job_highest_id(), 0, account_is_owner(self->asker) ? UNSET : self->asker,
                       why))
        return false;
    id_set parents = {0};
    EACH_AFTER_KIND (kind)
        parents_select(&self->given, kind, LARGEST_ID, &parents);
    int64_t dependant = parents.count ? store_edges_find_dependant(id, &parents) : UNSET;
    bool may_be_circle = dependant == UNSET && store_edges_are_to_come_above(&parents);
    id_set_free(&parents);
    if (may_be_circle)
        return FAIL(why, PROBLEM_CONFLICT, PHRASE_OTHERS_PARENTS_TO_COME);
    if (dependant == id)
        return FAIL_BAD(why, PHRASE_WAITS_FOR_ITSELF, id);
    return dependant == UNSET || FAIL_BAD(why, PHRASE_CIRCLE, dependant, id);
}

static bool check_labels(const update *self, problem *why) {
    const job_row *job = self->job;
    int64_t other = self->given.key.data ? store_job_with_key(job->uid, &self->given.key) : UNSET;
    if (value_or(other, job->id) == job->id && self->given.unique.data && !job_state_has_ended(job->state))
        other = store_job_with_unique(job->uid, &self->given.unique);
    return value_or(other, job->id) == job->id || FAIL(why, PROBLEM_CONFLICT, PHRASE_HOLDS_THAT_KEY, other);
}

static bool check(const update *self, problem *why) {
    if (self->job->origin == ORIGIN_CRONTAB && !account_is_owner(self->asker))
        return FAIL(why, PROBLEM_DENIED,
                    "job %" PRId64 " comes from a crontab, and only the daemon's owner may change it", self->job->id);
    if (self->whole.priority > 0 && !account_is_owner(self->asker))
        return FAIL(why, PROBLEM_DENIED, PHRASE_KEEPS_HIGH_PRIORITY);
    int64_t growth = size_after(self) - self->size_before + (int64_t)(self->whole.env.size + self->given.input.size);
    return job_spec_check(&self->whole, why) && check_pool(self, why) && check_parents(self, why) &&
           check_labels(self, why) &&
           submit_check_notifiers(account_is_owner(self->asker) ? &self->given.notify : &self->whole.notify,
                                  account_is_owner(self->asker), why) &&
           (growth <= 0 || growth <= quota_bytes_left(self->asker, why));
}

/* An edge that has lost one of its kinds may mean something else now. Its parent has not succeeded. */
static void renew_edge(edge failed) {
    store_edge_set(failed.parent, failed.child, dependencies_edge_from(NULL, failed.kinds));
}

static void replace_parents(const update *self) {
    job_row *job = self->job;
    EACH_AFTER_KIND (kind)
        if (names(self, job_spec_after_field(kind)->name))
            store_edges_remove_kind(job->id, kind);
    store_edges_each_failed(job->id, renew_edge);
    EACH_AFTER_KIND (kind)
        parents_link(&self->given, kind, job->id, 0);
    job->has_after = (int64_t)job_spec_parent_count(&self->whole);
    job->after_kinds = parents_kinds(&self->whole);
}

static void store(const update *self) {
    job_row *job = self->job;
    const job_spec *whole = &self->whole;
    job_row unchanged = *job;
    if (job->attempt && (names(self, "command") || names(self, "outputLimit"))) {
        store_past_settings_add(job);
        job->has_past_settings = true;
    }
    store_user_charge(job->uid, (history_size){0}, size_after(self) - self->size_before);
    store_job_save_fields(job, whole, self->named, self->asker);
    if (names_parents(self))
        replace_parents(self);
    bool has_new_time = names(self, "delay") || names(self, "at");
    if (has_new_time) {
        job->ready_at = self->given.delay != UNSET ? clock_wall_ms() + self->given.delay : self->given.at;
        job->retry_at = job_state_has_ended(job->state) ? value_or(job->ready_at, 0) : 0;
    }
    job->priority = whole->priority;
    job->paused = whole->paused == true;
    snprintf(job->pool, sizeof job->pool, "%s", whole->pool.data);
    store_job_save_settings(job);
    store_job_load(job->id, job);
    CRASH_POINT("update-written");
    if (!job_state_has_ended(job->state) && !names_only_notices(self))
        lifecycle_follow_change(job, &unchanged,
                                (job_facts){.has_new_time = has_new_time, .has_new_parents = names_parents(self)});
}

bool update_job(job_row *job, const json_t *set, int64_t asker, problem *why) {
    update self = {.job = job, .asker = asker};
    job_update_read(set, &self.given, why);
    self.named = job_update_name_fields(set, &self.given);
    merge(&self);
    bool may_change =
        check(&self, why) && (job_state_has_ended(job->state) || names_only_notices(&self) || change_withdraw(job) ||
                              FAIL(why, PROBLEM_CONFLICT, PHRASE_RUNS_AND_CANNOT_CHANGE, job->id));
    if (may_change)
        store(&self);
    json_decref(self.named);
    fields_free(JOB_FIELDS, &self.given);
    fields_free(JOB_FIELDS, &self.whole);
    return may_change;
}
