#include "daemon/jobs/dependencies.h"

#include "daemon/jobs/change.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/steps.h"
#include "daemon/os/crash_point.h"
#include "daemon/store/job_rows.h"
#include "proto/base/memory.h"

/* The jobs whose children have yet to hear of them. A list, since a chain may be far deeper than the stack. */
static spread_row *pending;
static size_t pending_count;
static bool is_spreading;

edge_state dependencies_edge_from(const job_row *parent, unsigned kinds) {
    if (parent && !job_state_has_ended(parent->state))
        return EDGE_PENDING;
    if (parent && parent->state == JOB_SUCCEEDED)
        return EDGE_MET;
    if (kinds & AFTER_SUCCESS)
        return EDGE_BROKEN;
    return (kinds & AFTER_FAILURE) && !(parent && store_job_is_unneeded(parent)) ? EDGE_TRIGGERED : EDGE_MET;
}

/* A parent that was retried may have ended again before a later step gets here, so any change from another state than
 * EDGE_PENDING is a retry. */
static void tell_child(job_row *child, edge_state before, edge_state now) {
    problem ignored;
    bool is_retry = before != EDGE_PENDING;
    if (child->state == JOB_SKIPPED) {
        if (is_retry && change_may_reopen(child, &ignored) && quota_check(child->uid, 1, &ignored))
            lifecycle_apply(child, JOB_EVENT_REVIVE);
    } else if (now != EDGE_BROKEN && !is_retry) {
        if (child->waits_for == WAITS_FOR_JOBS) {
            lifecycle_apply(child, JOB_EVENT_ADVANCE);
            CRASH_POINT("dependent-released");
        }
    } else if (!job_state_has_ended(child->state) && !job_is_past_its_parents(child) && change_withdraw(child)) {
        lifecycle_apply(child, JOB_EVENT_ADVANCE);
    }
}

static void tell_children(const job_row *parent, int64_t cursor) {
    job_row child;
    for (edge at = {.parent = parent->id, .child = cursor}; store_edge_next_child(&at); cursor = at.child) {
        if (!steps_take()) {
            store_spread_save(steps_request(), (spread_row){parent->id, cursor});
            return;
        }
        edge_state now = dependencies_edge_from(parent, at.kinds);
        if (at.state == now)
            continue;
        store_edge_set(parent->id, at.child, now);
        if (store_job_load(at.child, &child))
            tell_child(&child, at.state, now);
    }
}

static void add_pending(spread_row spread) {
    pending = memory_grow(pending, pending_count, sizeof *pending);
    pending[pending_count++] = spread;
}

void dependencies_spread(spread_row spread) {
    add_pending(spread);
    if (is_spreading)
        return;
    is_spreading = true;
    for (job_row parent; pending_count;) {
        spread = pending[--pending_count];
        if (store_job_load(spread.parent, &parent))
            tell_children(&parent, spread.cursor);
    }
    is_spreading = false;
    free(pending);
    pending = NULL;
}

void dependencies_observe(const job_change *change) {
    int64_t id = change->after->id;
    if (!job_change_is_new(change) && (job_change_ends(change) || job_change_reopens(change)) &&
        store_edge_next_child(&(edge){.parent = id}))
        dependencies_spread((spread_row){id, 0});
}

void dependencies_link(int64_t parent, int64_t child, after_kind kind) {
    job_row row;
    store_edge_add(
        (edge){parent, child, dependencies_edge_from(store_job_load(parent, &row) ? &row : NULL, kind), kind});
}
