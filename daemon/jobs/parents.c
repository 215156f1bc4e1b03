#include "daemon/jobs/parents.h"

#include "daemon/jobs/bulk.h"
#include "daemon/jobs/dependencies.h"
#include "daemon/jobs/visibility.h"
#include "daemon/store/job_search.h"
#include "proto/base/memory.h"

enum { EDGES_AT_ONCE = 2000, MOST_PARENTS_AT_ONCE = 250, FEW_PARENTS = 8 };

void parents_select(const job_spec *spec, after_kind kind, int64_t highest, id_set *out) {
    size_t count;
    const int64_t *after = job_spec_after(spec, kind, &count);
    id_range *ranges = memory_resize(NULL, count, sizeof *ranges);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        if (used && after[i] <= highest && after[i] - 1 == ranges[used - 1].last)
            ranges[used - 1].last++;
        else if (after[i] <= highest)
            ranges[used++] = (id_range){after[i], after[i]};
    }
    id_set_add_unsorted(out, ranges, used);
    free(ranges);
}

static bool check_kind(const job_spec *spec, after_kind kind, id_range own_request, int64_t viewer, problem *why) {
    size_t count;
    const int64_t *after = job_spec_after(spec, kind, &count);
    int64_t missing = UNSET;
    for (size_t i = count; i--;)
        missing = after[i] < 1 || after[i] > own_request.last ? after[i] : missing;
    if (count && missing == UNSET) {
        id_set stored = {0};
        parents_select(spec, kind, own_request.first - 1, &stored);
        job_tally tally = store_jobs_tally(&stored, viewer);
        missing = tally.first_missing;
        job_tally_free(&tally);
        id_set_free(&stored);
    }
    if (missing != UNSET)
        visibility_report_missing(missing, why);
    return missing == UNSET || FAIL_AT(why, "%s: ", job_spec_after_field(kind)->name);
}

bool parents_check(const job_spec *spec, int64_t last_id, int64_t to_come, int64_t viewer, problem *why) {
    EACH_AFTER_KIND (kind)
        if (!check_kind(spec, kind, (id_range){last_id + 1, last_id + to_come}, viewer, why))
            return false;
    return true;
}

static bool is_for_later(size_t count, size_t edges_before) {
    return count > (edges_before < EDGES_AT_ONCE ? MOST_PARENTS_AT_ONCE : FEW_PARENTS);
}

/* Adds a bit for the state of each edge. */
static bool find_states(const job_spec *spec, after_kind kind, size_t edges_before, unsigned *states, problem *why) {
    size_t count;
    const int64_t *after = job_spec_after(spec, kind, &count);
    int64_t newest = 0;
    if (is_for_later(count, edges_before)) {
        for (size_t i = 0; i < count; i++)
            newest = after[i] > newest ? after[i] : newest;
        after = &newest; /* if that one was stored, so were the others */
        count = 1;
    }
    for (size_t i = 0; i < count; i++) {
        job_row parent;
        if (!visibility_load_job(after[i], UNSET, &parent, why))
            return FAIL_AT(why, "%s: ", job_spec_after_field(kind)->name);
        *states |= 1U << (newest ? EDGE_PENDING : dependencies_edge_from(&parent, kind));
    }
    return true;
}

bool parents_sum_up(const job_spec *spec, size_t edges_before, parents_state *sum, problem *why) {
    *sum = PARENTS_SUCCEEDED;
    if (!job_spec_parent_count(spec))
        return true;
    unsigned states = 0;
    EACH_AFTER_KIND (kind)
        if (!find_states(spec, kind, edges_before, &states, why))
            return false;
    if (states & (1U << EDGE_BROKEN | 1U << EDGE_PENDING))
        *sum = states & 1U << EDGE_BROKEN ? PARENTS_FAILED : PARENTS_UNFINISHED;
    else if (spec->after_failure.size && !(states & 1U << EDGE_TRIGGERED))
        *sum = PARENTS_NEED_NOTHING;
    return true;
}

void parents_link(const job_spec *spec, after_kind kind, int64_t child, size_t edges_before) {
    size_t count;
    const int64_t *after = job_spec_after(spec, kind, &count);
    if (!is_for_later(count, edges_before)) {
        for (size_t i = 0; i < count; i++)
            dependencies_link(after[i], child, kind);
        return;
    }
    id_set parents = {0};
    parents_select(spec, kind, LARGEST_ID, &parents);
    bulk_link(child, kind, &parents);
    id_set_free(&parents);
}
