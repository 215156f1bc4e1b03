#include "daemon/jobs/quota.h"

#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/os/free_space.h"
#include "daemon/pools/pools.h"
#include "daemon/store/job_search.h"
#include "daemon/store/store.h"
#include "daemon/store/users.h"
#include "proto/base/id_tree.h"
#include "proto/phrases.h"

#include <inttypes.h>
#include <sys/param.h>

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
    if (user->unfinished + more_jobs <= limit)
        return true;
    return FAIL(why, PROBLEM_REJECTED, PHRASE_TOO_MANY_JOBS, user->unfinished, limit,
                pools_find(NOTICE_POOL) ? PHRASE_NOTICES_COUNT_TOO : "");
}

void quota_observe(const job_change *change) {
    usage *user = id_tree_find(&usages, change->after->uid);
    int added =
        job_state_in(change->after->state, UNFINISHED_STATES) - job_state_in(change->before->state, UNFINISHED_STATES);
    if (user && added)
        store_assign(&user->unfinished, user->unfinished + added);
}

int64_t quota_byte_limit(void) {
    int64_t limit = active_config_settings().max_bytes_per_user;
    if (limit != UNSET)
        return limit;
    int64_t disk = free_space_disk_size();
    return MIN(disk / 4, 20 * GIB);
}

int64_t quota_bytes_left(int64_t uid, problem *why) {
    if (account_is_owner(uid))
        return UNBOUNDED;
    int64_t limit = quota_byte_limit();
    int64_t stored = store_user_load(uid).bytes;
    int64_t on_disk = free_space_for_users();
    if (on_disk < limit - stored)
        problem_set(why, PROBLEM_STORAGE,
                    "the daemon's disk is nearly full, and the rest is kept for its owner; `jobctl clean` removes your "
                    "ended jobs");
    else
        problem_set(why, PROBLEM_REJECTED, PHRASE_TOO_MANY_BYTES, units_format_size(stored).text,
                    units_format_size(limit).text);
    return MIN(on_disk, limit - stored);
}

int64_t quota_output_left(int64_t uid) {
    return quota_byte_limit() / 8 * 7 - store_user_load(uid).bytes;
}

bool quota_check_token(int64_t uid, problem *why) {
    if (account_is_owner(uid))
        return true;
    int64_t limit = quota_byte_limit();
    int64_t stored = store_user_load(uid).bytes;
    return stored - limit <= limit / 8 || FAIL(why, PROBLEM_REJECTED,
                                               "you have stored %s, and maxBytesPerUser is %s; `jobctl clean` removes "
                                               "your ended jobs, and tokens go after a week",
                                               units_format_size(stored).text, units_format_size(limit).text);
}

bool quota_check_notice(int64_t uid, problem *why) {
    enum { MOST_EXTRA_NOTICES = 1000 };
    return quota_check(uid, -MOST_EXTRA_NOTICES, why) && quota_check_token(uid, why);
}
