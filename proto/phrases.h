/* The errors and reasons that a daemon and a cluster both give. C has each as PHRASE_NAME, and the cluster's SQL as
 * phrase('NAME'), so a change here needs a new version of its tables. Pure functions. */
#pragma once

#include "proto/field.h"

#include <inttypes.h>

// clang-format off
#define PHRASES(X) \
    X(NO_SUCH_JOB, "there is no job %" PRId64 "; `jobctl list` shows those that are kept") \
    X(NO_SUCH_ATTEMPT, "job %" PRId64 " has no attempt %" PRId64 "; it has had %" PRId64) \
    X(NO_SUCH_BATCH, "there is no batch \"%s\" of %s; `jobctl batches` shows those that are kept") \
    X(NO_SUCH_SCHEDULE, "you have no schedule %.80s; `jobctl schedule list` shows them") \
    X(NO_SUCH_NOTIFIER, "notify: the config has no [notifier %s]; the other targets are mailto:ADDRESS, a URL and run:COMMAND") \
    X(NOTIFIER_IS_OWNERS, "notify: only the daemon's owner may name a notifier; give mailto:ADDRESS, a URL or run:COMMAND") \
    X(RETRY_TELLS_NOTIFIER, "job %" PRId64 " tells a notifier of its result, so only the daemon's owner may retry it") \
    X(BATCH_HAS_NO_TARGET, "notifyOn: the batch has no target yet; give notify with it") \
    X(IS_A_NOTICE, "job %" PRId64 " is a notice, which can only be cancelled or retried") \
    X(STILL_UNFINISHED, "job %" PRId64 " is still %s; only a job that has ended can be retried") \
    X(NEEDS_FAILED_JOB, "job %" PRId64 " needs job %" PRId64 ", which did not succeed%s") \
    X(PARENT_IS_GONE, " and is no longer kept; submit it anew") \
    X(PARENT_IS_UNNEEDED, "; that one runs only after a failure") \
    X(RETRY_PARENT, "; retry that one") \
    X(RUNS_ONLY_AFTER_FAILURE, "job %" PRId64 " runs only after a failure, and the jobs in its afterFailure have succeeded") \
    X(NOW_HOLDS_KEY, "job %" PRId64 " now holds the key or unique value of job %" PRId64) \
    X(HOLDS_THAT_KEY, "job %" PRId64 " holds that key or unique value") \
    X(HOLDS_ITS_KEY, "job %lld holds its key or unique value") \
    X(HAS_ENDED, "job %" PRId64 " has already ended as %s") \
    X(IN_NO_QUEUE, "job %" PRId64 " has %s, and is in no queue") \
    X(SIGNAL_NEEDS_RUNNING_JOB, "job %" PRId64 " is %s; only a running job can get a signal") \
    X(RUNS_AND_CANNOT_CHANGE, "job %" PRId64 " is running; cancel it, change it, and then retry it") \
    X(KEEPS_HIGH_PRIORITY, "only the daemon's owner may give a priority above 0, or change a job that keeps one") \
    X(PARENTS_TO_COME, "the dependencies of job %" PRId64 " are still being stored; try again") \
    X(OTHERS_PARENTS_TO_COME, "the dependencies of those jobs are still being stored; try again") \
    X(WAITS_FOR_ITSELF, "job %" PRId64 " cannot wait for itself; that would be a circle") \
    X(CIRCLE, "job %" PRId64 " depends on job %" PRId64 ", so that would be a circle") \
    X(TOO_MANY_JOBS, "the job's user has %" PRId64 " unfinished jobs, and maxJobsPerUser is %" PRId64 "; wait for some, or cancel them%s") \
    X(NOTICES_COUNT_TOO, ". Pending notices count too: see `jobctl list --pool " NOTICE_POOL "`") \
    X(NOTICE_POOL_IS_BUILT_IN, "pool " NOTICE_POOL " is built in; `jobctl cancel --pool " NOTICE_POOL "` drops your notices") \
    X(TOO_MANY_BYTES, "you have stored %s, and maxBytesPerUser is %s, so this does not fit; `jobctl clean` removes your ended jobs, and tokens go after a week") \
    X(TOO_LARGE_FOR_CLUSTER, "in a cluster a job may take 8 MiB less 4 KiB as JSON, where a control character takes 6 bytes; have it read a file") \
    X(TOO_MANY_SCHEDULES, "a user may have at most %d schedules") \
    X(SCHEDULE_EXISTS, "you have a schedule %s already; --replace changes it") \
    X(RUN_HAS_NOT_ENDED, "job %lld of %s has not ended; wait for it or cancel it") \
    X(FEWER_AT_ONCE, "at most %" PRId64 " of these jobs will run at once, and not %" PRId64 ": %s %s allows no more") \
    X(WAS_NOT_NEEDED, "it was not needed, since no job in its afterFailure failed") \
    X(PARENT_HAD_FAILED, "a job that it needs had not succeeded; `jobctl retry` runs it now") \
    X(PARENT_ENDED_AS, "it needs job %" PRId64 ", which ended as %s") \
    X(PARENT_DID_NOT_SUCCEED, "it needs job %" PRId64 ", which did not succeed") \
    X(IS_PAUSED, "it is paused; `jobctl resume %" PRId64 "` ends that") \
    X(WAITS_UNTIL, "waits until %s%s") \
    X(TO_BE_TRIED_AGAIN, " to be tried again") \
    X(POOL_IS_PAUSED, "pool %s is paused") \
    X(LOCK_IS_HELD, "job %" PRId64 " holds the lock %s") \
    X(BATCH_IS_FULL, "its batch runs at most %" PRId64 " at once (-j)") \
    X(USER_IS_AT_POOLS_LIMIT, "its user has as many running jobs as maxRunningPerUser of pool %s allows") \
    X(USER_IS_AT_DAEMONS_LIMIT, "%s as many running jobs as maxWorkersPerUser and the daemon's limit on open files allow") \
    X(NO_FREE_WORKER, "no free worker in pool %s") \
    X(ANOTHER_USERS_JOB, "another user's job") \
    X(HAS_BEEN_PASSED, " has been passed, and gets the next free %s") \
    X(ABOUT_TO_START, "it is about to start")
// clang-format on

#define DEFINE_PHRASE(name, text) static const char PHRASE_##name[] = text;
PHRASES(DEFINE_PHRASE)

enum { MOST_PARENTS_NAMED = 5 };

/* These append a job's reason. The first takes one parent more than it names, if there are so many. */
void phrase_add_parents(buffer *out, const int64_t *parents, size_t count);
void phrase_add_stagger(buffer *out, int64_t interval_ms);

/* Nothing if the amount, in hundredths, is there. `holder` is who has that in all, or NULL if it is what is free. */
void phrase_add_shortage(buffer *out, const char *resource, int64_t wanted, int64_t there, const char *holder);

/* `advice` is how to avoid it. */
void phrase_set_deadlock(problem *why, int64_t waiter, int64_t awaited, const char *advice);
