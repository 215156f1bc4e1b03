#include "daemon/jobs/dependencies.h"

#include "daemon/jobs/change.h"
#include "daemon/os/crash_point.h"
#include "proto/base/memory.h"

/* The jobs whose children have yet to hear of them. A list, since a chain may be far deeper than the stack. */
static int64_t *pending;
static size_t pending_count;
static bool is_spreading;

edge_state dependencies_edge_from(const job_row *parent) {
    return parent->state == JOB_SUCCEEDED ? EDGE_MET : job_state_has_ended(parent->state) ? EDGE_BROKEN : EDGE_PENDING;
}

static void tell_child(job_row *child, edge_state edge) {
    problem ignored;
    if (child->state == JOB_SKIPPED) {
        if (edge == EDGE_PENDING && change_may_reopen(child, &ignored))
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

static void tell_children(const job_row *parent) {
    edge_state edge = dependencies_edge_from(parent);
    id_set children = {0};
    store_edges_set(parent->id, edge, &children);
    job_row child;
    ID_SET_EACH (id, &children)
        if (store_job_load(id, &child))
            tell_child(&child, edge);
    id_set_free(&children);
}

void dependencies_observe(const job_change *change) {
    if (job_change_is_new(change) || !(job_change_ends(change) || job_change_reopens(change)))
        return;
    if (is_spreading) {
        pending = memory_grow(pending, pending_count, sizeof *pending);
        pending[pending_count++] = change->after->id;
        return;
    }
    is_spreading = true;
    tell_children(change->after);
    for (job_row parent; pending_count;)
        if (store_job_load(pending[--pending_count], &parent))
            tell_children(&parent);
    is_spreading = false;
    free(pending);
    pending = NULL;
}
