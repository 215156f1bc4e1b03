#include "daemon/server/selection.h"

#include "daemon/pools/pools.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"

bool selection_read_filter(const request_arguments *arguments, selection_scope scope, job_filter *filter,
                           problem *why) {
    bool is_wide;
    if (!request_covers_all_users(arguments, scope.is_for_owner, scope.is_for_own, &is_wide, why))
        return false;
    int64_t uid = is_wide ? UNSET : scope.asker;
    *filter = (job_filter){ALL_STATES,
                           uid,
                           arguments->pool.data,
                           arguments->name.data,
                           arguments->batch.data,
                           .hides_notices = !arguments->pool.data};
    /* A deleted pool can be named while it has a history. */
    int64_t any;
    if (filter->pool && strcmp(filter->pool, NOTICE_POOL) != 0 &&
        !store_jobs_find(&(job_filter){ALL_STATES, uid, .pool = filter->pool}, INT64_MAX, &any, 1) &&
        !pools_require(filter->pool, why))
        return false;
    const char *states = arguments->state.data ? arguments->state.data : scope.usual_states;
    return !states || job_states_parse(states, &filter->states, why);
}

bool selection_step(job_scan *search, const request_arguments *arguments, const job_filter *filter, int64_t enough,
                    id_set *ids) {
    if (!arguments->ids && !request_has_filter(arguments, true) && arguments->older_than == UNSET) {
        store_jobs_select(filter, ids);
        return true;
    }
    scan_filter whole = {*filter,
                         arguments->ids ? ids : NULL,
                         arguments->schedule.data,
                         arguments->user.data,
                         arguments->grep.data,
                         arguments->since,
                         arguments->until,
                         arguments->older_than == UNSET ? UNSET : clock_wall_ms() - arguments->older_than};
    if (!search->below)
        search->below = value_or(arguments->before, INT64_MAX);
    while (search->below && search->count < enough) {
        store_scan_more(search, &whole);
        if (search->below && store_time_is_up())
            return false;
    }
    id_set_free(ids);
    id_set_add_unsorted(ids, search->ranges, search->range_count);
    return true;
}
