#include "daemon/os/usage.h"

#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/id_tree.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <sys/param.h>

enum { FIRING_BURST_SECONDS = 10, LOG_LINES_A_SECOND = 1, LOG_BURST_SECONDS = 100 };

typedef struct {
    int64_t uid;
    int64_t amounts[USAGE_AMOUNT_COUNT];
    int64_t paid_until_us[USAGE_RATE_COUNT]; /* when all that was spent will have come back */
    int64_t lines_left_out;
} usage;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *by_uid;

static usage *lock_account(int64_t user) {
    pthread_mutex_lock(&lock);
    usage *self = id_tree_find(&by_uid, (uid_t)user);
    if (!self) {
        self = memory_zeroed(sizeof *self);
        self->uid = (uid_t)user;
        id_tree_add(&by_uid, self);
    }
    return self;
}

int64_t usage_add(int64_t user, usage_amount kind, int64_t change) {
    int64_t amount = lock_account(user)->amounts[kind] += change;
    pthread_mutex_unlock(&lock);
    return amount;
}

bool usage_has_memory(int64_t user, int64_t exempt, int halves, problem *why) {
    if (account_is_owner(user))
        return true;
    int64_t limit = active_config_settings().max_memory_per_user;
    int64_t held = usage_add(user, USAGE_MEMORY, 0) - exempt;
    return held / halves <= limit / 2 ||
           FAIL(why, PROBLEM_REJECTED,
                "your unanswered requests, unread replies and waiting hooks hold %s, and maxMemoryPerUser is %s",
                units_format_size(held).text, units_format_size(limit).text);
}

int64_t usage_spend(int64_t user, usage_rate kind, int64_t amount) {
    bool is_time = kind == USAGE_FIRING_MICROSECONDS;
    int64_t firing_ms = active_config_settings().max_firing_time_per_user;
    if (is_time && (account_is_owner(user) || firing_ms == UNBOUNDED))
        return 0;
    int64_t a_second = is_time ? firing_ms * 1000 : LOG_LINES_A_SECOND;
    int64_t burst_us = (is_time ? FIRING_BURST_SECONDS : LOG_BURST_SECONDS) * INT64_C(1000000);
    int64_t now = clock_steady_us();
    int64_t *paid_until = &lock_account(user)->paid_until_us[kind];
    *paid_until = MAX(*paid_until, now) + amount * 1000000 / a_second;
    int64_t debt_us = *paid_until - now - burst_us;
    pthread_mutex_unlock(&lock);
    return debt_us > 0 ? debt_us / 1000 + 1 : 0;
}

void usage_log(int64_t user, int priority, const char *format, ...) {
    char message[1800];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    bool is_left_out = usage_spend(user, USAGE_LOG_LINES, 0) > 0;
    usage *self = lock_account(user);
    int64_t earlier = self->lines_left_out;
    self->lines_left_out = is_left_out ? earlier + 1 : 0;
    pthread_mutex_unlock(&lock);
    if (is_left_out)
        return;
    usage_spend(user, USAGE_LOG_LINES, 1);
    if (earlier)
        log_message(priority, "%s (and %" PRId64 " more lines about uid %u were left out)", message, earlier,
                    (uid_t)user);
    else
        log_message(priority, "%s", message);
}
