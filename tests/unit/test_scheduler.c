/* The choice of who starts next, against books that the test keeps itself. */
#include "daemon/model/demand.h"
#include "daemon/model/scheduler.h"
#include "proto/base/memory.h"
#include "proto/needs.h"
#include "tests/unit/suites.h"

#include <stdio.h>
#include <sys/param.h>

#define MACHINE "cpus=8,gpus=3 0 1 2,licences=2"

enum { POOLS = 3, DEVICES = 3, CPU_TOTAL = 800, LICENCE_TOTAL = 200, MOST_JOBS = 48, LONGEST_RUN = 10, NO_LOCK = -1 };

typedef struct {
    int64_t cpus, gpus, licences;
    int lock;
    int user;
} wish;

typedef struct {
    enum { UNUSED, QUEUED, RUNNING } state;
    wish wants;
    int pool;
    task task;
    buffer demand;
    grant *grant;
    int64_t on_device[DEVICES];
    int queued_at, ends_at;
    int started_as, first_passed_by; /* counts of starts; 0 for never */
} job;

typedef struct {
    scheduler_pool place;
    int free_workers;
} test_pool;

static scheduler chooser;
static test_pool pools[POOLS];
static job jobs[MOST_JOBS];
static int now, starts, last_id, longest_wait, bars_seen;

#define EACH_JOB(each, wanted_state)                                                                                   \
    for (job * (each) = jobs; (each) < jobs + MOST_JOBS; (each)++)                                                     \
        if ((each)->state == (wanted_state))

static bool has_free_worker(const scheduler_pool *place) {
    return CONTAINER_OF(place, test_pool, place)->free_workers > 0;
}

static void set_up(int workers) {
    scheduler_configure(&chooser, MACHINE);
    for (int i = 0; i < POOLS; i++) {
        pools[i] = (test_pool){.place.has_free_worker = has_free_worker, .free_workers = workers};
        queues_add_pool(&chooser, &pools[i].place);
    }
}

static job *add(int pool, int priority, wish wants) {
    EACH_JOB (added, UNUSED) {
        *added = (job){QUEUED, wants, pool, task_make(++last_id, priority, false), .queued_at = now};
        buffer needs = {0};
        buffer locks = {0};
        needs_add(&needs, CPUS, wants.cpus);
        needs_add(&needs, GPUS, wants.gpus);
        needs_add(&needs, "licences", wants.licences);
        if (wants.lock != NO_LOCK)
            buffer_format(&locks, "%d%c", wants.lock, 0);
        demand_build(&added->demand, wants.user, &needs, &locks, &(buffer){0});
        queues_add(&chooser, &pools[pool].place, added->task, &added->demand);
        buffer_free(&needs);
        buffer_free(&locks);
        return added;
    }
    return NULL;
}

static job *job_of(task wanted) {
    EACH_JOB (each, QUEUED)
        if (each->task == wanted)
            return each;
    ck_abort_msg("the scheduler names a task that is not queued");
    return NULL;
}

static queued_task place_of(const job *queued) {
    queued_task place;
    ASSERT_QUIETLY(queues_find(&pools[queued->pool].place, queued->task, &queued->demand, &place));
    return place;
}

static void end(job *ended) {
    if (ended->state == RUNNING)
        queues_finish(&chooser, ended->grant);
    else
        scheduler_remove(&chooser, place_of(ended));
    pools[ended->pool].free_workers += ended->state == RUNNING;
    buffer_free(&ended->demand);
    ended->state = UNUSED;
}

/* Beside the running jobs that were among the first `starts_counted` to start. */
static bool fits(const wish *wants, int starts_counted) {
    int64_t cpus = wants->cpus;
    int64_t licences = wants->licences;
    int64_t used[DEVICES] = {0};
    EACH_JOB (each, RUNNING) {
        int counts = each->started_as <= starts_counted;
        cpus += counts * each->wants.cpus;
        licences += counts * each->wants.licences;
        for (int device = 0; device < DEVICES; device++)
            used[device] += counts * each->on_device[device];
    }
    int64_t whole = 0;
    int64_t part = 0;
    for (int device = 0; device < DEVICES; device++) {
        whole += used[device] ? 0 : WHOLE;
        part = MAX(part, used[device] ? WHOLE - used[device] : 0);
    }
    return cpus <= CPU_TOTAL && licences <= LICENCE_TOTAL && wants->gpus <= whole + part;
}

static int64_t value_or_none(int64_t cap) {
    return cap ? cap : -1;
}

static bool is_free_to_start(const job *candidate) {
    const test_pool *pool = &pools[candidate->pool];
    bool is_free = pool->free_workers > 0 && !pool->place.is_paused && fits(&candidate->wants, starts);
    int64_t in_pool = 0;
    int64_t in_all = 0;
    EACH_JOB (each, RUNNING) {
        in_all += each->wants.user == candidate->wants.user;
        in_pool += each->wants.user == candidate->wants.user && each->pool == candidate->pool;
    }
    is_free = is_free && in_pool != value_or_none(pool->place.most_for_each_user) &&
              in_all != value_or_none(chooser.most_for_each_user);
    EACH_JOB (each, RUNNING)
        is_free = is_free && (each->wants.lock == NO_LOCK || each->wants.lock != candidate->wants.lock ||
                              each->wants.user != candidate->wants.user);
    EACH_JOB (each, QUEUED)
        is_free = is_free && !(pool->place.is_strict && each->pool == candidate->pool && each->task < candidate->task &&
                               fits(&each->wants, 0));
    return is_free;
}

static void check_grant(job *started) {
    int64_t left = started->wants.gpus;
    NEEDS_EACH (each, started->grant->held.text.data) {
        NEEDS_EACH_DEVICE (device, each) {
            started->on_device[*device.name - '0'] += MIN(left, WHOLE);
            left -= MIN(left, WHOLE);
        }
    }
    ASSERT_QUIETLY(left == 0);
    int64_t used[DEVICES] = {0};
    uint64_t other_slots = 0;
    EACH_JOB (each, RUNNING) {
        for (int device = 0; device < DEVICES; device++)
            ASSERT_QUIETLY((used[device] += each->on_device[device]) <= WHOLE);
        other_slots |= (uint64_t)(each != started && each->pool == started->pool) << (each->grant->slot - 1);
    }
    ASSERT_QUIETLY(started->grant->slot == __builtin_ctzll(~other_slots) + 1);
}

/* Only a job that was passed may keep another from starting, and only once it would fit but for later starts. */
static void check_that_it_is_barred(const job *waiting) {
    resource_set unused;
    const job *first = job_of(scheduler_find_bar(&chooser, place_of(waiting), &unused));
    const wish *a = &first->wants;
    const wish *b = &waiting->wants;
    ASSERT_QUIETLY(first->first_passed_by && fits(a, first->first_passed_by - 1) &&
                   !pools[first->pool].place.is_paused);
    ASSERT_QUIETLY((a->cpus && b->cpus) || (a->gpus && b->gpus) || (a->licences && b->licences));
    bars_seen++;
}

static bool may_go_by_turns(const job *one, const job *other) {
    return pools[one->pool].place.takes_turns && task_priority(one->task) == task_priority(other->task) &&
           (one->pool != other->pool || one->wants.user != other->wants.user);
}

static bool is_surely_before(const job *one, const job *other) {
    return one->task < other->task && !may_go_by_turns(one, other);
}

static void start_what_can(unsigned *seed) {
    for (queued_task next; scheduler_choose(&chooser, NULL, &next);) {
        job *chosen = job_of(next.task);
        ASSERT_QUIETLY(is_free_to_start(chosen));
        EACH_JOB (each, QUEUED)
            if (is_surely_before(each, chosen) && is_free_to_start(each))
                check_that_it_is_barred(each);
        chosen->started_as = ++starts;
        EACH_JOB (each, QUEUED)
            if ((each->task < chosen->task || (each != chosen && may_go_by_turns(each, chosen))) &&
                !each->first_passed_by)
                each->first_passed_by = starts;
        chosen->grant = scheduler_start(&chooser, next);
        chosen->state = RUNNING;
        chosen->ends_at = now + 1 + draw(seed, LONGEST_RUN);
        pools[chosen->pool].free_workers--;
        check_grant(chosen);
    }
    EACH_JOB (each, QUEUED) {
        longest_wait = MAX(longest_wait, now - each->queued_at);
        if (is_free_to_start(each))
            check_that_it_is_barred(each);
    }
}

static void tick(unsigned *seed) {
    now++;
    EACH_JOB (each, RUNNING) {
        if (each->ends_at <= now) {
            end(each);
            start_what_can(seed);
        }
    }
}

static wish random_wish(unsigned *seed) {
    static const int64_t cpus[] = {0, 50, 100, 100, 100, 200, 400, 800};
    static const int64_t gpus[] = {0, 0, 0, 25, 50, 100, 150, 300};
    return (wish){cpus[draw(seed, 8)], gpus[draw(seed, 8)], draw(seed, 4) ? 0 : WHOLE * (1 + draw(seed, 2)), NO_LOCK,
                  0};
}

static void tear_down(void) {
    for (job *each = jobs; each < jobs + MOST_JOBS; each++)
        if (each->state != UNUSED)
            end(each);
    const ledger *book = &chooser.supplies.ledger;
    ck_assert(amounts_fit(book->totals, book->available, book->count) && !chooser.supplies.locks);
    ck_assert(LIST_EMPTY(&chooser.protections) && LIST_EMPTY(&chooser.contenders));
    for (int i = 0; i < POOLS; i++)
        scheduler_remove_pool(&chooser, &pools[i].place);
    queues_free(&chooser);
}

START_TEST(nothing_is_overcommitted_and_nothing_that_may_start_waits) {
    unsigned seed = (unsigned)_i;
    set_up(2 + draw(&seed, 5));
    pools[0].place.is_strict = _i % 2;
    int users = _i % 3 ? 3 : 1;
    pools[1].place.takes_turns = pools[2].place.takes_turns = users > 1;
    pools[2].place.most_for_each_user = draw(&seed, 3);
    chooser.most_for_each_user = _i % 4 ? 0 : 4;
    for (int step = 0; step < 3000; step++) {
        int action = draw(&seed, 100);
        wish wants = random_wish(&seed);
        wants.lock = draw(&seed, 3) ? NO_LOCK : draw(&seed, 3);
        wants.cpus += draw(&seed, 50) ? 0 : CPU_TOTAL + 1; /* it can never start */
        wants.user = draw(&seed, users);
        job *any = &jobs[draw(&seed, MOST_JOBS)];
        if (action < 35)
            add(draw(&seed, POOLS), draw(&seed, 4) ? 0 : draw(&seed, 3) - 1, wants);
        else if (action < 42 && any->state != UNUSED)
            end(any);
        else if (action < 46)
            pools[draw(&seed, POOLS)].place.is_paused = !draw(&seed, 4);
        else if (action < 48)
            scheduler_configure(&chooser, draw(&seed, 2) ? MACHINE : MACHINE ",more=1");
        else
            tick(&seed);
        start_what_can(&seed);
    }
    ck_assert(starts > 100 && bars_seen > 0);
    tear_down();
}
END_TEST

/* Small jobs never run out, so a large one that waited for a gap would wait for ever. */
START_TEST(nothing_starves_among_endless_small_jobs) {
    unsigned seed = (unsigned)_i;
    set_up(_i % 2 ? 16 : 3);
    const wish small[] = {{100, 0, 0, NO_LOCK, 0}, {0, 50, 0, NO_LOCK, 0}, {50, 25, 100, NO_LOCK, 0}};
    for (int pool = 0; pool < POOLS; pool++)
        pools[pool].place.takes_turns = true;
    const job *large = NULL;
    int large_ones = 0;
    while (now < 3000) {
        int queued[POOLS] = {0};
        EACH_JOB (each, QUEUED)
            queued[each->pool]++;
        if (!large || large->state != QUEUED) {
            wish wants = random_wish(&seed);
            wants.user = _i % 4 / 2;
            large = add(draw(&seed, POOLS), 0, wants);
            large_ones++;
        }
        for (int pool = 0; pool < POOLS; pool++)
            for (int count = queued[pool]; count < 4; count++)
                add(pool, 0, small[(pool + _i) % 3]);
        start_what_can(&seed);
        tick(&seed);
    }
    ck_assert_int_gt(large_ones, 100);
    ck_assert_int_le(longest_wait, 8 * LONGEST_RUN);
    tear_down();
}
END_TEST

START_TEST(others_pass_until_the_first_would_fit_and_then_only_an_awaited_one) {
    unsigned seed = 1;
    set_up(8);
    job *before = add(0, 0, (wish){400, .lock = NO_LOCK});
    job *large = add(0, 0, (wish){800, .lock = NO_LOCK});
    job *passers[] = {add(1, 0, (wish){100, .lock = NO_LOCK}), add(1, 0, (wish){100, .lock = NO_LOCK})};
    start_what_can(&seed);
    ck_assert(large->state == QUEUED && passers[0]->state == RUNNING && passers[1]->state == RUNNING);
    end(before);
    job *barred = add(1, 0, (wish){100, .lock = NO_LOCK});
    job *awaited = add(1, 0, (wish){100, .lock = NO_LOCK});
    job *unrelated = add(1, 0, (wish){0, 100, .lock = NO_LOCK});
    start_what_can(&seed);
    ck_assert(barred->state == QUEUED && awaited->state == QUEUED && unrelated->state == RUNNING);
    queued_task next;
    scheduler_add_awaited(&chooser, place_of(awaited));
    ck_assert(scheduler_choose(&chooser, NULL, &next) && next.task == awaited->task);
    scheduler_forget_awaited(&chooser);
    end(passers[0]);
    end(passers[1]);
    start_what_can(&seed);
    ck_assert(large->state == RUNNING && barred->state == QUEUED);
    tear_down();
}
END_TEST

/* With _i, the workers are what is short; else the GPUs. */
START_TEST(users_hold_equal_shares_however_long_their_jobs_are) {
    unsigned seed = 1;
    set_up(_i ? 6 : 40);
    pools[0].place.takes_turns = true;
    int64_t held[2] = {0};
    while (now < 2000) {
        int queued[2] = {0};
        EACH_JOB (each, QUEUED)
            queued[each->wants.user]++;
        for (int user = 0; user < 2; user++)
            while (queued[user]++ < 12)
                add(0, 0, (wish){.gpus = _i ? 0 : 50, .lock = NO_LOCK, .user = user});
        start_what_can(&seed);
        EACH_JOB (each, RUNNING) {
            each->ends_at = each->wants.user ? now + 1 : each->queued_at + 600;
            held[each->wants.user]++;
        }
        tick(&seed);
    }
    ck_assert(held[0] == 3 * 2000 && held[1] == 3 * 2000);
    tear_down();
}
END_TEST

void add_scheduler_tests(TCase *tests) {
    tcase_add_loop_test(tests, nothing_is_overcommitted_and_nothing_that_may_start_waits, 0, 24);
    tcase_add_loop_test(tests, nothing_starves_among_endless_small_jobs, 0, 24);
    tcase_add_loop_test(tests, users_hold_equal_shares_however_long_their_jobs_are, 0, 2);
    tcase_add_test(tests, others_pass_until_the_first_would_fit_and_then_only_an_awaited_one);
}
