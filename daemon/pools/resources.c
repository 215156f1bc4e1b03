#include "daemon/pools/resources.h"

#include "daemon/executor/executor.h"
#include "daemon/model/outlook.h"
#include "daemon/os/active_config.h"
#include "daemon/os/blocking.h"
#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "daemon/os/machine.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/needs.h"

#include <pthread.h>
#include <sys/param.h>

enum { PATIENCE_MS = 10000, FAILURE_HOLDS_MS = 2000, ASK_AGAIN_MS = 30000 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static buffer measured;
static buffer configured;
static buffer machine; /* all of it together */

static struct {
    gpu_lister *list;
    buffer found; /* a text of needs.h; empty until an answer was good */
    bool is_asking;
    int64_t asked_at_ms;
    int64_t failed_at_ms; /* 0 if it never has */
    problem failure;
    pthread_cond_t answered;
    blocking_task task;
    struct event *timer;
} gpus = {.answered = PTHREAD_COND_INITIALIZER};

static void publish(void) {
    buffer whole = {0};
    needs_merge(&whole, measured.data, gpus.found.size ? gpus.found.data : GPUS "=0 ");
    needs_lay_over(&whole, configured.data);
    if (!machine.data || strcmp(whole.data, machine.data) != 0) {
        scheduler_configure(executors_lock(), whole.data);
        executors_unlock();
    }
    buffer_free(&machine);
    machine = whole;
}

static bool lacks_gpu_list(void) {
    return !gpus.found.size && needs_amount(configured.data, GPUS) == UNSET;
}

static void take_answer(const buffer *devices) {
    int64_t count = 0;
    NEEDS_EACH_DEVICE (each, (need){.devices = devices->data})
        count++;
    buffer_free(&gpus.found);
    needs_add(&gpus.found, GPUS, count * WHOLE);
    buffer_add_text(&gpus.found, count ? devices->data : " ");
    publish();
}

static void list_gpus(blocking_task *task) {
    (void)task;
    buffer devices = {0};
    problem why;
    bool is_good = gpus.list(&devices, &why);
    pthread_mutex_lock(&lock);
    if (is_good) {
        take_answer(&devices);
    } else {
        if (why.code != PROBLEM_NOT_FOUND && strcmp(why.message, gpus.failure.message) != 0)
            log_message(LOG_WARNING, "cannot list the GPUs: %s", why.message);
        gpus.failure = why;
        gpus.failed_at_ms = clock_steady_ms();
        loop_set_timer(gpus.timer, ASK_AGAIN_MS);
    }
    gpus.is_asking = false;
    pthread_cond_broadcast(&gpus.answered);
    pthread_mutex_unlock(&lock);
    buffer_free(&devices);
}

static void ask(void) {
    if (gpus.is_asking)
        return;
    gpus.is_asking = true;
    gpus.asked_at_ms = clock_steady_ms();
    gpus.task.run = list_gpus;
    blocking_add(BLOCKING_GPUS, &gpus.task);
}

/* The driver may come up after the daemon, while jobs are queued for it. */
static void ask_again_if_wanted(evutil_socket_t fd, short what, void *unused) {
    (void)fd, (void)what, (void)unused;
    const scheduler *shared = executors_lock();
    bool is_wanted = outlook_wanted(shared) & RESOURCE_BIT(ledger_index(&shared->supplies.ledger, GPUS));
    executors_unlock();
    if (is_wanted)
        resources_expect(GPUS "=1");
}

void resources_init(gpu_lister *list) {
    gpus.list = list;
    gpus.timer = evtimer_new(loop_base(), ask_again_if_wanted, NULL);
}

static void swap_config(buffer *other) {
    pthread_mutex_lock(&lock);
    buffer wanted = *other;
    *other = configured;
    configured = wanted;
    buffer_free(&measured);
    needs_add(&measured, CPUS, machine_cpus() * WHOLE);
    needs_add(&measured, MEMORY, machine_memory() * WHOLE);
    publish();
    bool did_matter = gpus.asked_at_ms || needs_amount(other->data, GPUS) != UNSET;
    if (did_matter && needs_amount(configured.data, GPUS) == UNSET)
        ask();
    pthread_mutex_unlock(&lock);
}

static void end_swap(void *other, int64_t is_undone) {
    if (is_undone)
        swap_config(other);
    buffer_free(other);
    free(other);
}

void resources_apply_config(void) {
    buffer *other = memory_zeroed(sizeof *other);
    needs_merge(other, NULL, active_config()->resources.data);
    swap_config(other);
    store_on_rollback(end_swap, other, true);
    store_after_commit(end_swap, other, false);
}

void resources_copy(buffer *out) {
    pthread_mutex_lock(&lock);
    buffer_add_text(out, machine.data);
    pthread_mutex_unlock(&lock);
}

int64_t resources_preset_size(const buffer *in_config) {
    int64_t cpus = needs_amount(in_config->data, CPUS);
    return cpus == UNSET ? machine_cpus_in_affinity() : MIN(cpus / WHOLE, INT32_MAX);
}

bool resources_expect(const char *needs) {
    if (needs_amount(needs, GPUS) <= 0)
        return false;
    pthread_mutex_lock(&lock);
    if (lacks_gpu_list() && (!gpus.failed_at_ms || clock_steady_ms() - gpus.failed_at_ms > FAILURE_HOLDS_MS))
        ask();
    bool must_wait = lacks_gpu_list() && gpus.is_asking;
    pthread_mutex_unlock(&lock);
    return must_wait;
}

bool resources_watch_gpus(void) {
    pthread_mutex_lock(&lock);
    if (lacks_gpu_list() && (!gpus.failed_at_ms || clock_steady_ms() - gpus.failed_at_ms >= ASK_AGAIN_MS))
        ask();
    bool is_pending = lacks_gpu_list() && !gpus.failed_at_ms;
    pthread_mutex_unlock(&lock);
    return is_pending;
}

void resources_await_gpus(void) {
    pthread_mutex_lock(&lock);
    struct timespec deadline = clock_timespec((gpus.asked_at_ms + PATIENCE_MS) * 1000);
    while (gpus.is_asking && pthread_cond_clockwait(&gpus.answered, &lock, CLOCK_MONOTONIC, &deadline) == 0) {
    }
    pthread_mutex_unlock(&lock);
}

static bool explain_gpus(buffer *out) {
    if (lacks_gpu_list() && (gpus.is_asking || gpus.failed_at_ms))
        buffer_add_text(out, gpus.is_asking ? "nvidia-smi has not answered yet" : gpus.failure.message);
    return lacks_gpu_list() && (gpus.is_asking || !gpus.failed_at_ms);
}

bool resources_explain_gpus(buffer *out) {
    pthread_mutex_lock(&lock);
    bool is_pending = explain_gpus(out);
    pthread_mutex_unlock(&lock);
    return is_pending;
}

static bool refuse_unknown(const need *wanted, problem *why) {
    buffer names = {0};
    NEEDS_EACH (each, machine.data)
        buffer_format(&names, "%s%s", names.size ? ", " : "", each.name);
    problem_set(
        why, PROBLEM_BAD_REQUEST,
        "needs %s %s, but the machine has 0: there is no such resource, only %s; the config's [resources] adds more",
        needs_format_amount(wanted->name, wanted->amount).text, wanted->name, names.data);
    buffer_free(&names);
    return false;
}

static bool check_need(const need *wanted, problem *why) {
    int64_t total = needs_amount(machine.data, wanted->name);
    if (total == UNSET)
        return refuse_unknown(wanted, why);
    if (wanted->amount <= total)
        return true;
    buffer cause = {0};
    bool is_pending = strcmp(wanted->name, GPUS) == 0 && explain_gpus(&cause);
    units_text asked = needs_format_amount(wanted->name, wanted->amount);
    units_text there = needs_format_amount(wanted->name, total);
    bool look_alike = strcmp(asked.text, there.text) == 0;
    problem_set(why, PROBLEM_BAD_REQUEST, "needs %s %s, but the machine has %s%s%s",
                look_alike ? needs_format_number(wanted->amount).text : asked.text,
                needs_noun(wanted->name, wanted->amount), look_alike ? needs_format_number(total).text : there.text,
                cause.size ? ": " : "", cause.size ? cause.data : "");
    buffer_free(&cause);
    return is_pending;
}

bool resources_check(const char *needs, problem *why) {
    resources_expect(needs);
    bool is_possible = true;
    pthread_mutex_lock(&lock);
    NEEDS_EACH (each, needs)
        is_possible = is_possible && check_need(&each, why);
    pthread_mutex_unlock(&lock);
    return is_possible;
}

bool resources_check_for_pool(const char *pool_name, const buffer *of_pool, const buffer *own, problem *why) {
    if (!own->size && !of_pool->size)
        return true;
    buffer whole = {0};
    needs_merge(&whole, of_pool->data, own->data);
    bool is_possible =
        (resources_check(own->data, why) || FAIL_AT(why, "the job ")) &&
        (resources_check(whole.data, why) || FAIL_AT(why, "by the setting of pool %s, the job ", pool_name));
    buffer_free(&whole);
    return is_possible;
}
