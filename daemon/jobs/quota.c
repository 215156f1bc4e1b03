#include "daemon/jobs/quota.h"

#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/store/job_search.h"
#include "daemon/store/store.h"
#include "proto/base/id_tree.h"

#include <inttypes.h>

typedef struct {
    int64_t uid;
    int64_t unfinished;
} usage;

/* Of the users who have asked since the start; the others are counted in the database when they do. */
static void *usages;

static void forget(void *user, int64_t uid) {
    id_tree_remove(&usages, uid);
    free(user);
}

bool quota_check(int64_t uid, int64_t more_jobs, problem *why) {
    if (uid == account_of_owner()->uid)
        return true;
    usage *user = id_tree_find(&usages, uid);
    if (!user) {
        user = memory_zeroed(sizeof *user);
        *user = (usage){uid, store_jobs_count_unfinished(uid)};
        id_tree_add(&usages, user);
        store_on_rollback(forget, user, uid);
    }
    int64_t limit = active_config()->daemon.max_jobs_per_user;
    return user->unfinished + more_jobs <= limit ||
           FAIL(why, PROBLEM_REJECTED,
                "you have %" PRId64 " unfinished jobs, and maxJobsPerUser is %" PRId64
                "; wait for some, or cancel them",
                user->unfinished, limit);
}

void quota_observe(const job_change *change) {
    usage *user = id_tree_find(&usages, change->after->uid);
    int added =
        job_state_in(change->after->state, UNFINISHED_STATES) - job_state_in(change->before->state, UNFINISHED_STATES);
    if (user && added)
        store_assign(&user->unfinished, user->unfinished + added);
}
