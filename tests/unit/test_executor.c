#include "daemon/executor/executor.h"
#include "proto/base/memory.h"
#include "tests/unit/suites.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

enum { THREADS = 6, TASKS_EACH = 1500, TASKS = THREADS * TASKS_EACH };

typedef struct {
    atomic_int accepted;
    atomic_int ran;
    atomic_int handed_back;
    atomic_int returns_left; /* how often a worker will fail to start it */
} fate;

static executor *pool;
static fate fates[TASKS];
static atomic_int submitted;
static atomic_int terminations;
static atomic_int faults;
static int stop_after;
static bool stops_now;
static int64_t in_workers; /* under the executor's lock */
static int64_t completed;

static task task_of(int id) {
    return task_make(id, id % 3, id % 5 == 0);
}

static void *on_assigned(void *owner, const assignment *given) {
    (void)owner;
    in_workers++;
    return &fates[task_id(given->task)];
}

static bool on_finished(void *owner, void *work, task_outcome outcome, bool busy) {
    (void)owner, (void)work, (void)busy;
    in_workers--;
    completed += outcome == TASK_COMPLETED;
    return true;
}

static void on_starved(void *owner) {
    (void)owner; /* the test's threads retry all the time */
}

static bool on_tidy(void *owner) {
    (void)owner;
    faults += in_workers != 0;
    terminations++;
    return true;
}

static task_outcome run(void *owner, void *work, void **local) {
    (void)owner, (void)local;
    fate *mine = work;
    sched_yield();
    if (mine->returns_left-- > 0)
        return TASK_RETURNED;
    mine->ran++;
    return TASK_COMPLETED;
}

static const executor_callbacks CALLBACKS = {
    .assigned = on_assigned, .finished = on_finished, .starved = on_starved, .tidy = on_tidy, .run = run};

static executor_settings random_settings(unsigned *seed) {
    static const int64_t capacities[] = {0, 1, 8, INT64_MAX};
    int core = draw(seed, 4);
    return (executor_settings){.core_size = core,
                               .maximum_size = core + 1 + draw(seed, 4),
                               .queue_capacity = capacities[draw(seed, 4)],
                               .keep_alive_ms = 1 + draw(seed, 2),
                               .core_times_out = draw(seed, 2),
                               .eager = draw(seed, 2),
                               .policy = (rejection_policy)draw(seed, 5)};
}

static void submit(int id, unsigned *seed) {
    removed_task displaced;
    fates[id].returns_left = draw(seed, 100) == 0;
    submit_result result = executor_submit(pool, task_of(id), NO_DEMAND, &displaced);
    fates[id].accepted = result == SUBMIT_ACCEPTED || result == SUBMIT_DISPLACED;
    if (result == SUBMIT_DISPLACED)
        fates[task_id(displaced.task)].handed_back++;
    if (++submitted != stop_after)
        return;
    if (!stops_now) {
        executor_shutdown(pool);
        return;
    }
    executor_shutdown_now(pool);
    for (removed_task drained; executor_remove_first(pool, &drained);)
        fates[task_id(drained.task)].handed_back++;
}

static void check_snapshot(executor_stats *previous) {
    executor_stats stats = executor_snapshot(pool);
    /* Each task is in one place, so the three counts cannot add up to more than were submitted. */
    faults += stats.completed_count + stats.active_count + stats.queue_size > submitted + THREADS;
    faults +=
        stats.active_count < 0 || stats.active_count > stats.pool_size || stats.pool_size > stats.largest_pool_size;
    faults += stats.completed_count < previous->completed_count || stats.state < previous->state;
    faults += stats.state == EXECUTOR_TERMINATED && (stats.pool_size || stats.queue_size);
    *previous = stats;
}

static void *harass(void *argument) {
    unsigned seed = *(unsigned *)argument;
    int first = (int)(seed % THREADS) * TASKS_EACH;
    executor_stats previous = {0};
    for (int id = first; id < first + TASKS_EACH; id++) {
        submit(id, &seed);
        int recent = id - draw(&seed, id - first + 1) % 8;
        executor_settings settings = random_settings(&seed);
        int action = draw(&seed, 40);
        if (action < 6 && executor_remove(pool, task_of(recent), NO_DEMAND))
            fates[recent].handed_back++;
        if (action == 6)
            executor_configure(pool, &settings);
        if (action == 7)
            executor_prestart(pool);
        if (action >= 30)
            executor_retry_growth(pool);
        executor_pause(pool, 1U << (first / TASKS_EACH), action == 8);
        check_snapshot(&previous);
        sched_yield();
    }
    executor_pause(pool, 1U << (first / TASKS_EACH), false);
    return NULL;
}

START_TEST(each_accepted_task_runs_once_or_is_handed_back) {
    unsigned seed = (unsigned)_i;
    executor_settings settings = random_settings(&seed);
    stop_after = TASKS - draw(&seed, TASKS / 4);
    stops_now = _i % 2;
    pool = executor_create("stress", &settings, &CALLBACKS, NULL);
    pthread_t threads[THREADS];
    unsigned seeds[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        seeds[i] = (unsigned)_i * THREADS + i;
        ck_assert_int_eq(pthread_create(&threads[i], NULL, harass, &seeds[i]), 0);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    for (; executor_snapshot(pool).state != EXECUTOR_TERMINATED; sched_yield())
        executor_retry_growth(pool);

    int64_t ran = 0;
    for (int id = 0; id < TASKS; id++) {
        ck_assert_int_eq(fates[id].ran + fates[id].handed_back, fates[id].accepted);
        ran += fates[id].ran;
    }
    ck_assert_int_gt(ran, 100);
    ck_assert_int_eq(executor_snapshot(pool).completed_count, ran);
    ck_assert_int_eq(completed, ran);
    ck_assert_int_eq(faults, 0);
    ck_assert_int_eq(terminations, 1);
    executor_destroy(pool);
}
END_TEST

/* With nothing cancelled or refused, the tasks accepted so far are known, and every snapshot must account for each. */
START_TEST(the_counts_add_up_to_the_accepted_tasks_in_every_snapshot) {
    executor_settings settings = {.core_size = 2, .maximum_size = 4, .queue_capacity = INT64_MAX, .eager = true};
    pool = executor_create("counts", &settings, &CALLBACKS, NULL);
    for (int id = 0; id < TASKS; id++) {
        ck_assert_int_eq(executor_offer(pool, task_of(id), NO_DEMAND, false), SUBMIT_ACCEPTED);
        executor_stats stats = executor_snapshot(pool);
        ck_assert_int_eq(stats.completed_count + stats.active_count + stats.queue_size, id + 1);
    }
    executor_shutdown(pool);
    executor_destroy(pool);
    ck_assert_int_eq(completed, TASKS);
}
END_TEST

void add_executor_tests(TCase *tests) {
    tcase_add_loop_test(tests, each_accepted_task_runs_once_or_is_handed_back, 0, 8);
    tcase_add_test(tests, the_counts_add_up_to_the_accepted_tasks_in_every_snapshot);
}
