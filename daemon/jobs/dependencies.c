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

edge_state dependencies_edge_from(const job_row *parent) {
    return parent->state == JOB_SUCCEEDED ? EDGE_MET : job_state_has_ended(parent->state) ? EDGE_BROKEN : EDGE_PENDING;
}

/* A parent that was retried may have ended again before a later step gets here, so any change from EDGE_BROKEN is a
 * retry, and any from EDGE_MET too. */
static void tell_child(job_row *child, edge_state before, edge_state edge) {
    problem ignored;
    if (child->state == JOB_SKIPPED) {
        if ((before == EDGE_BROKEN || edge == EDGE_PENDING) && change_may_reopen(child, &ignored) &&
            quota_check(child->uid, 1, &ignored))
            lifecycle_apply(child, JOB_EVENT_REVIVE);
    } else if (edge == EDGE_MET) {
        if (child->waits_for == WAITS_FOR_JOBS) {
            lifecycle_apply(child, JOB_EVENT_ADVANCE);
            CRASH_POINT("dependent-released");
        }
    } else if (!job_state_has_ended(child->state) && !job_is_past_its_parents(child) && change_withdraw(child)) {
        lifecycle_apply(child, JOB_EVENT_ADVANCE);
    }
}

static void tell_children(const job_row *parent, int64_t cursor) {
    edge_state edge = dependencies_edge_from(parent);
    edge_state before;
    job_row child;
    for (int64_t id; (id = store_edge_next_child(parent->id, cursor, &before)) != UNSET; cursor = id) {
        if (!steps_take()) {
            store_spread_save(steps_request(), (spread_row){parent->id, cursor});
            return;
        }
        if (before == edge)
            continue;
        store_edge_set(parent->id, id, edge);
        if (store_job_load(id, &child))
            tell_child(&child, before, edge);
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
        store_edge_next_child(id, 0, &(edge_state){0}) != UNSET)
        dependencies_spread((spread_row){id, 0});
}
