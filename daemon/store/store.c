#include "daemon/store/store.h"

#include "daemon/os/crash_point.h"
#include "daemon/os/log.h"
#include "daemon/os/usage.h"
#include "daemon/store/database.h"
#include "daemon/store/database_files.h"
#include "daemon/store/database_open.h"
#include "daemon/store/disk.h"
#include "daemon/store/history.h"
#include "daemon/store/users.h"
#include "daemon/store/watermark.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/param.h>
#include <sys/prctl.h>

#define NEVER INT64_MAX

enum {
    SOON_US = 15000,
    RETRY_US = 200000,
    LONGEST_GATHERING_US = 20000, /* after which a transaction takes no further request */
    STEP_US = 4000,
    MARGIN_AFTER_NEW_JOBS = 256 * KIB, /* so that they can start, and their results be stored */
};

TAILQ_HEAD(op_list, store_op);

typedef struct {
    store_effect *apply;
    void *subject;
    int64_t value;
} effect;

typedef struct {
    effect *items;
    size_t count;
} effect_list;

static pthread_t thread;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t work_arrived = PTHREAD_COND_INITIALIZER;
static fair_queue new_requests;
static fair_queue resumed_requests;
static uint64_t arrivals;
static struct op_list own_ops = TAILQ_HEAD_INITIALIZER(own_ops);
static struct op_list delayed = TAILQ_HEAD_INITIALIZER(delayed);
static int64_t run_at = NEVER;
static int64_t retry_at = NEVER;
static bool stopping;

/* The store thread's own. */
static bool is_in_transaction;
static effect_list commit_effects;
static effect_list rollback_effects;
static effect_list operation_effects;
static enum { DISK_UNCHECKED, DISK_USABLE, DISK_UNUSABLE } disk;
static problem disk_problem;
static problem write_problem; /* of the last commit that failed */
static bool accepts_jobs;
static size_t step_size = STORE_LARGEST_STEP;
static bool works_in_steps;
static uint64_t run_serial;
static int64_t run_began_us;
static store_op *leading_op;
static int64_t commit_time_us;
static histogram commit_times;
static bool last_write_failed;
static void (*transaction_observer)(void);

static void run_by(int64_t deadline) {
    if (deadline < run_at) {
        run_at = deadline;
        pthread_cond_signal(&work_arrived);
    }
}

static fair_queue *queue_of_request(const store_op *op) {
    return op->has_run ? &resumed_requests : &new_requests;
}

static void enqueue(store_op *op, bool now) {
    if (op->state == OP_RUNNING)
        op->woken_meanwhile = now ? WAKE_NOW : MAX(op->woken_meanwhile, WAKE_SOON);
    if (op->state == OP_IDLE) {
        op->state = OP_QUEUED;
        op->arrival = ++arrivals;
        if (op->refused)
            fair_queue_add(queue_of_request(op), &op->turn, op->user);
        else
            TAILQ_INSERT_TAIL(&own_ops, op, link);
    }
    if (op->state == OP_QUEUED && (now || run_at == NEVER))
        run_by(now ? 0 : clock_steady_us() + SOON_US);
}

static void wake(store_op *op, bool now) {
    pthread_mutex_lock(&lock);
    enqueue(op, now);
    pthread_mutex_unlock(&lock);
}

void store_wake(store_op *op) {
    wake(op, true);
}

void store_wake_soon(store_op *op) {
    wake(op, false);
}

void store_hurry(void) {
    pthread_mutex_lock(&lock);
    run_by(0);
    pthread_mutex_unlock(&lock);
}

void store_wake_on_timer(int fd, short what, void *op) {
    (void)fd, (void)what;
    store_wake(op);
}

void store_cancel(store_op *op) {
    pthread_mutex_lock(&lock);
    if (op->state == OP_QUEUED && op->refused)
        fair_queue_remove(queue_of_request(op), &op->turn);
    else if (op->state == OP_QUEUED || op->state == OP_DELAYED)
        TAILQ_REMOVE(op->state == OP_DELAYED ? &delayed : &own_ops, op, link);
    op->state = OP_FINISHED;
    pthread_mutex_unlock(&lock);
}

static void add_effect(effect_list *list, effect added) {
    list->items = memory_grow(list->items, list->count, sizeof added);
    list->items[list->count++] = added;
}

void store_after_commit(store_effect *apply, void *subject, int64_t value) {
    if (is_in_transaction)
        add_effect(&commit_effects, (effect){apply, subject, value});
    else
        apply(subject, value);
}

void store_on_rollback(store_effect *undo, void *subject, int64_t value) {
    if (is_in_transaction)
        add_effect(&rollback_effects, (effect){undo, subject, value});
}

void store_after_operation(store_effect *apply, void *subject, int64_t value) {
    INVARIANT(is_in_transaction);
    add_effect(&operation_effects, (effect){apply, subject, value});
}

static void assign(void *variable, int64_t value) {
    *(int64_t *)variable = value;
}

void store_assign(int64_t *variable, int64_t value) {
    store_on_rollback(assign, variable, *variable);
    *variable = value;
}

typedef struct {
    int64_t user; /* or UNSET */
    char text[2048];
} pending_line;

static void drop_line(void *line, int64_t unused) {
    (void)unused;
    free(line);
}

static void write_line(void *subject, int64_t priority) {
    pending_line *line = subject;
    if (line->user == UNSET)
        log_message((int)priority, "%s", line->text);
    else
        usage_log(line->user, (int)priority, "%s", line->text);
    free(line);
}

static void add_line(int64_t user, int priority, const char *format, va_list arguments) {
    pending_line *line = memory_resize(NULL, 1, sizeof *line);
    line->user = user;
    vsnprintf(line->text, sizeof line->text, format, arguments);
    store_on_rollback(drop_line, line, 0);
    store_after_commit(write_line, line, priority);
}

void store_log(int priority, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_line(UNSET, priority, format, arguments);
    va_end(arguments);
}

void store_log_for(int64_t user, int priority, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    add_line(user, priority, format, arguments);
    va_end(arguments);
}

static void apply_effects(bool committed) {
    const effect_list *list = committed ? &commit_effects : &rollback_effects;
    is_in_transaction = false;
    for (size_t i = 0; i < list->count; i++) {
        const effect *each = &list->items[committed ? i : list->count - 1 - i];
        each->apply(each->subject, each->value);
    }
    free(commit_effects.items);
    free(rollback_effects.items);
    commit_effects = rollback_effects = (effect_list){0};
}

bool store_has_disk_space(void) {
    if (disk == DISK_UNCHECKED)
        disk = disk_check(&disk_problem) ? DISK_USABLE : DISK_UNUSABLE;
    return disk == DISK_USABLE;
}

bool store_check_disk_space(problem *why) {
    if (!store_has_disk_space())
        *why = disk_problem;
    return disk == DISK_USABLE;
}

bool store_accept_jobs(problem *why) {
    accepts_jobs = true;
    return store_check_disk_space(why);
}

size_t store_step_size(void) {
    works_in_steps = true;
    return step_size;
}

const problem *store_write_problem(void) {
    return &write_problem;
}

int64_t store_commit_time_us(void) {
    return commit_time_us;
}

const histogram *store_commit_times(void) {
    return &commit_times;
}

bool store_last_write_failed(void) {
    return last_write_failed;
}

static store_op *take_and_unlock(store_op *op) {
    if (op) {
        op->state = OP_RUNNING;
        op->woken_meanwhile = WAKE_NONE;
        op->has_run = true;
    }
    pthread_mutex_unlock(&lock);
    return op;
}

static store_op *take_own_op(void) {
    pthread_mutex_lock(&lock);
    store_op *op = TAILQ_FIRST(&own_ops);
    if (op)
        TAILQ_REMOVE(&own_ops, op, link);
    return take_and_unlock(op);
}

/* NULL too if the next in turn has come too late, so that the transaction ends for it. */
static store_op *take_request(fair_queue *from, uint64_t last_arrival) {
    pthread_mutex_lock(&lock);
    fair_item *first = fair_queue_first(from);
    store_op *op = first ? CONTAINER_OF(first, store_op, turn) : NULL;
    if (!op || op->arrival > last_arrival)
        return take_and_unlock(NULL);
    fair_queue_remove(from, first);
    return take_and_unlock(op);
}

static void conclude(store_op *op, struct op_list *finished) {
    store_status status = op->status;
    pthread_mutex_lock(&lock);
    op->state = status == STORE_FINISHED ? OP_FINISHED : status == STORE_LATER ? OP_DELAYED : OP_IDLE;
    if (status == STORE_LATER) {
        TAILQ_INSERT_TAIL(&delayed, op, link);
        retry_at = MIN(retry_at, clock_steady_us() + RETRY_US);
    } else if (status == STORE_FINISHED) {
        TAILQ_INSERT_TAIL(finished, op, link);
    } else if (op->woken_meanwhile) {
        enqueue(op, op->woken_meanwhile == WAKE_NOW);
    }
    pthread_mutex_unlock(&lock);
}

static void run(store_op *op) {
    run_serial++;
    run_began_us = clock_steady_us();
    op->status = op->run(op);
    for (size_t i = 0; i < operation_effects.count; i++) {
        effect each = operation_effects.items[i]; /* it may add further ones */
        each.apply(each.subject, each.value);
    }
    free(operation_effects.items);
    operation_effects = (effect_list){0};
}

uint64_t store_run_serial(void) {
    return run_serial;
}

bool store_time_is_up(void) {
    return clock_steady_us() > run_began_us + STEP_US;
}

static void begin(void) {
    disk = DISK_UNCHECKED;
    accepts_jobs = works_in_steps = false;
    is_in_transaction = true;
    database_begin();
}

static bool commit_changes(void) {
    watermark_advance();
    int64_t started = clock_steady_us();
    bool is_in_place = database_files_check(&write_problem);
    if (is_in_place && database_files_grow(accepts_jobs ? MARGIN_AFTER_NEW_JOBS : 0) && database_commit()) {
        int64_t took = clock_steady_us() - started;
        commit_time_us += (took - commit_time_us) / 4;
        histogram_observe(&commit_times, (double)took / 1e6);
        watermark_save();
        step_size = MIN(step_size + step_size / 8 + 1, STORE_LARGEST_STEP);
        return true;
    }
    database_rollback();
    if (is_in_place) {
        disk_fail_as_full(&write_problem);
        disk_release_reserve();
    }
    return false;
}

static bool commit(void) {
    store_history_flush();
    bool has_changes = database_has_changes();
    bool committed = has_changes ? commit_changes() : database_commit();
    last_write_failed = has_changes ? !committed : last_write_failed;
    /* This also saves what a log held that has been removed. */
    if (!committed || disk == DISK_UNUSABLE)
        database_files_shrink();
    apply_effects(committed);
    return committed;
}

/* So that reads are answered, and whatever still fits is stored. */
static void run_alone(store_op *op) {
    for (;; step_size /= 4) {
        begin();
        run(op);
        if (commit())
            return;
        if (!works_in_steps || step_size < 4)
            break;
    }
    op->status = op->refused ? STORE_FINISHED : STORE_LATER;
    if (op->refused)
        op->refused(op);
}

static void run_own_ops(struct op_list *ran) {
    for (store_op *op; (op = take_own_op());) {
        run(op);
        TAILQ_INSERT_TAIL(ran, op, link);
    }
}

/* At least one, if there is any. */
static void run_requests(fair_queue *from, uint64_t last_arrival, int64_t deadline, struct op_list *ran) {
    for (store_op *op; (op = take_request(from, last_arrival));) {
        run(op);
        TAILQ_INSERT_TAIL(ran, op, link);
        run_own_ops(ran);
        if (clock_steady_us() >= deadline)
            return;
    }
}

/* Requests that arrive from here on wait for the next transaction: an operation runs once in each, and they may have
 * seen news of it that this one lacks. */
static void run_transaction(void) {
    struct op_list ran = TAILQ_HEAD_INITIALIZER(ran);
    pthread_mutex_lock(&lock);
    uint64_t last_arrival = arrivals;
    if (leading_op && leading_op->state == OP_IDLE) {
        leading_op->state = OP_QUEUED;
        TAILQ_INSERT_HEAD(&own_ops, leading_op, link);
    }
    pthread_mutex_unlock(&lock);

    int64_t deadline = clock_steady_us() + LONGEST_GATHERING_US;
    begin();
    run_own_ops(&ran);
    run_requests(&new_requests, last_arrival, deadline, &ran);
    run_requests(&resumed_requests, last_arrival, clock_steady_us() + STEP_US, &ran);
    pthread_mutex_lock(&lock);
    bool has_requests = fair_queue_first(&new_requests) || fair_queue_first(&resumed_requests);
    if (TAILQ_EMPTY(&own_ops) || has_requests)
        run_at = has_requests ? 0 : NEVER;
    pthread_mutex_unlock(&lock);

    bool committed = commit();
    struct op_list finished = TAILQ_HEAD_INITIALIZER(finished);
    for (store_op *op = TAILQ_FIRST(&ran), *next; op; op = next) {
        next = TAILQ_NEXT(op, link);
        if (!committed)
            run_alone(op);
        conclude(op, &finished);
    }
    for (store_op *op = TAILQ_FIRST(&finished), *next; op; op = next) {
        next = TAILQ_NEXT(op, link);
        if (op->finished)
            op->finished(op);
    }
    if (transaction_observer)
        transaction_observer();
    database_files_checkpoint_if_due();
}

/* False when it is time to stop. */
static bool wait_for_work(void) {
    pthread_mutex_lock(&lock);
    for (int64_t due; !stopping && (due = MIN(run_at, retry_at)) > clock_steady_us();) {
        struct timespec deadline = clock_timespec(due);
        if (due == NEVER)
            pthread_cond_wait(&work_arrived, &lock);
        else
            pthread_cond_clockwait(&work_arrived, &lock, CLOCK_MONOTONIC, &deadline);
    }
    if (retry_at <= clock_steady_us()) {
        retry_at = NEVER;
        for (store_op *op; (op = TAILQ_FIRST(&delayed));) {
            TAILQ_REMOVE(&delayed, op, link);
            op->state = OP_IDLE;
            enqueue(op, true);
        }
    }
    bool carry_on = !stopping;
    pthread_mutex_unlock(&lock);
    return carry_on;
}

static void *serve(void *unused) {
    prctl(PR_SET_NAME, "jobd:store");
    while (wait_for_work())
        run_transaction();
    run_transaction();
    return unused;
}

void store_open(void) {
    database_open(false);
    store_users_open();
    disk_make_folders();
    disk_check(&disk_problem);
}

void store_begin_each_transaction_with(store_op *op) {
    leading_op = op;
}

void store_after_each_transaction(void (*observer)(void)) {
    transaction_observer = observer;
}

void store_run_pending(void) {
    run_transaction();
}

void store_start(void) {
    int failure = pthread_create(&thread, NULL, serve, NULL);
    if (failure)
        log_fatal("cannot start a thread: %s", strerrordesc_np(failure));
}

void store_stop(void) {
    pthread_mutex_lock(&lock);
    stopping = true;
    pthread_cond_signal(&work_arrived);
    pthread_mutex_unlock(&lock);
    pthread_join(thread, NULL);
    database_close();
    disk_take_reserve(); /* from the space that the log has left, for the next daemon's */
}
