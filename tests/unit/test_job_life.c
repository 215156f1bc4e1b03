#include "daemon/model/job_life.h"
#include "proto/base/memory.h"
#include "tests/unit/suites.h"

enum { NOW = 1000000, STATES_WITH_NEW = JOB_STATE_COUNT + 1 };

static job_row job_in(int state) {
    job_row job = {.id = 1, .state = state, .ready_at = UNSET, .last = NO_RESULT, .retry_delay = 1000, .delay = UNSET};
    job.output_limit = 100;
    job.waits_for = state == JOB_WAITING ? WAITS_FOR_JOBS : WAITS_FOR_NOTHING;
    job.attempt = state == JOB_RUNNING;
    job.last.started_at = state == JOB_RUNNING ? NOW - 1 : UNSET;
    if (job_state_in(state, ENDED_STATES))
        job.last.finished_at = NOW - 1;
    return job;
}

static attempt_result result_of(job_state outcome) {
    attempt_result result = NO_RESULT;
    result.outcome = outcome;
    result.finished_at = NOW;
    return result;
}

static job_transition step(job_row job, job_event event, job_facts facts) {
    job_transition next;
    facts.now = NOW;
    ck_assert(job_step(&job, event, &facts, &next));
    ck_assert_pstr_eq(job_find_broken_rule(&next.job), NULL);
    return next;
}

/* A letter for each state, in the order of job_state, and then n for a new job. A dot: it cannot happen. */
static const char LETTERS[] = "wqrsftcdkin";
static const char *const WITH_NOTHING_IN_THE_WAY[JOB_EVENT_COUNT] = {
    [JOB_EVENT_SUBMIT] = "..........q", [JOB_EVENT_DISCARD] = ".d........d", [JOB_EVENT_ADVANCE] = "qq.........",
    [JOB_EVENT_START] = ".rr........",  [JOB_EVENT_UNSTART] = "..q........", [JOB_EVENT_POSTPONE] = ".w.........",
    [JOB_EVENT_FINISH] = "..s........", [JOB_EVENT_CANCEL] = "cc.........",  [JOB_EVENT_STOP] = ".qr........",
    [JOB_EVENT_RETRY] = "...qqqqqqq.",  [JOB_EVENT_REVIVE] = "........q..",  [JOB_EVENT_CLOCK_STEP] = "w..........",
    [JOB_EVENT_DOUBT] = "q..........",  [JOB_EVENT_TURN] = "q..........",
};

START_TEST(every_cell_leads_where_it_should) {
    job_event event = (job_event)(_i / STATES_WITH_NEW);
    job_row job = job_in(_i % STATES_WITH_NEW);
    attempt_result success = result_of(JOB_SUCCEEDED);
    job_transition next;
    bool can_happen = job_step(&job, event, &(job_facts){.now = NOW, .attempt = 1, .result = &success}, &next);
    ck_assert_int_eq(can_happen ? LETTERS[next.job.state] : '.', WITH_NOTHING_IN_THE_WAY[event][job.state]);
}
END_TEST

START_TEST(a_job_waits_for_its_parents_then_its_time_then_room) {
    job_row job = job_in(JOB_NEW);
    job.ready_at = NOW + 1;
    job_facts facts = {.parents = PARENTS_FAILED, .queue_wait = WAITS_FOR_ROOM};
    ck_assert_int_eq(step(job, JOB_EVENT_SUBMIT, facts).job.state, JOB_SKIPPED);
    facts.parents = PARENTS_UNFINISHED;
    ck_assert_int_eq(step(job, JOB_EVENT_SUBMIT, facts).job.waits_for, WAITS_FOR_JOBS);
    facts.parents = PARENTS_SUCCEEDED;
    ck_assert_int_eq(step(job, JOB_EVENT_SUBMIT, facts).job.waits_for, WAITS_FOR_TIME);
    job.ready_at = NOW;
    ck_assert_int_eq(step(job, JOB_EVENT_SUBMIT, facts).job.waits_for, WAITS_FOR_ROOM);
    ck_assert_uint_eq(step(job, JOB_EVENT_SUBMIT, (job_facts){0}).effects, EFFECT_WRITE | EFFECT_ENQUEUE);
}
END_TEST

START_TEST(a_job_that_was_ready_stays_so_when_the_clock_goes_back) {
    job_row job = job_in(JOB_QUEUED);
    job.ready_at = NOW + 5000;
    ck_assert_uint_eq(step(job, JOB_EVENT_ADVANCE, (job_facts){0}).effects, EFFECT_ENQUEUE);
    job = step(job, JOB_EVENT_ADVANCE, (job_facts){.queue_wait = WAITS_FOR_ROOM}).job;
    ck_assert_int_eq(step(job, JOB_EVENT_ADVANCE, (job_facts){0}).job.state, JOB_QUEUED);
}
END_TEST

START_TEST(a_failure_is_retried_unless_the_job_is_stopped_or_its_pool_closed) {
    job_row job = job_in(JOB_RUNNING);
    job.retries = 1;
    attempt_result failure = result_of(JOB_FAILED);
    failure.length[0] = 500;
    job_transition next = step(job, JOB_EVENT_FINISH, (job_facts){.result = &failure, .parents = PARENTS_FAILED});
    ck_assert(next.job.waits_for == WAITS_FOR_TIME && next.job.ready_at == NOW + 1000 && next.job.bytes == 100);
    ck_assert(next.effects == (EFFECT_WRITE | EFFECT_ARCHIVE) && next.archived == &failure);
    ck_assert_int_eq(step(job, JOB_EVENT_FINISH, (job_facts){.result = &failure, .is_pool_closed = true}).job.state,
                     JOB_FAILED);
    next = step(job, JOB_EVENT_STOP, (job_facts){0});
    ck_assert_uint_eq(next.effects, EFFECT_WRITE | EFFECT_STOP_ATTEMPT);
    ck_assert_uint_eq(step(next.job, JOB_EVENT_STOP, (job_facts){0}).effects, 0);
    ck_assert_int_eq(step(next.job, JOB_EVENT_FINISH, (job_facts){.result = &failure}).job.state, JOB_FAILED);
}
END_TEST

START_TEST(a_start_whose_result_is_known_costs_no_write) {
    attempt_result success = result_of(JOB_SUCCEEDED);
    ck_assert_uint_eq(step(job_in(JOB_QUEUED), JOB_EVENT_START, (job_facts){.attempt = 1}).effects, EFFECT_WRITE);
    ck_assert_uint_eq(step(job_in(JOB_QUEUED), JOB_EVENT_START, (job_facts){.attempt = 1, .result = &success}).effects,
                      0);
}
END_TEST

/* As lifecycle.c's callers give them. */
static job_facts draw_facts(const job_row *job, job_event event, attempt_result *result, unsigned *seed) {
    static const job_state outcomes[] = {JOB_SUCCEEDED, JOB_FAILED, JOB_TIMED_OUT, JOB_CANCELLED, JOB_INTERRUPTED};
    bool reopens = event == JOB_EVENT_RETRY || event == JOB_EVENT_REVIVE;
    *result = result_of(outcomes[draw(seed, COUNT_OF(outcomes))]);
    return (job_facts){.now = NOW + draw(seed, 3000),
                       .parents = (parents_state)draw(seed, reopens ? PARENTS_FAILED : PARENTS_FAILED + 1),
                       .queue_wait = draw(seed, 4) ? WAITS_FOR_NOTHING : WAITS_FOR_ROOM + draw(seed, 2),
                       .is_pool_closed = !draw(seed, 8),
                       .attempt = job->attempt + (job->state != JOB_RUNNING),
                       .started_at = draw(seed, 8) ? NOW : UNSET,
                       .result = event == JOB_EVENT_FINISH ? result : NULL};
}

START_TEST(random_lives_keep_the_rules_and_reach_just_the_states_that_the_table_names) {
    unsigned seed = 1;
    unsigned reached[JOB_EVENT_COUNT] = {0};
    for (int life = 0; life < 2000; life++) {
        job_row job = job_in(JOB_NEW);
        job.retries = draw(&seed, 3);
        job.retry_delay = 500 * (int64_t)draw(&seed, 2);
        job.ready_at = NOW + draw(&seed, 2000);
        for (int turn = 0; turn < 200; turn++) {
            job_event event = (job_event)draw(&seed, JOB_EVENT_COUNT);
            attempt_result result;
            job_facts facts = draw_facts(&job, event, &result, &seed);
            job_transition next;
            if (!job_state_in(job.state, JOB_LIFE[event].from) ||
                (event == JOB_EVENT_CLOCK_STEP && job.ready_at == UNSET))
                continue;
            if (!job_step(&job, event, &facts, &next) || job_find_broken_rule(&next.job))
                ck_abort_msg("event %d in state %d", event, (int)job.state);
            reached[event] |= JOB_LIFE[event].to ? STATE_BIT(next.job.state) : 0;
            job = next.job;
        }
    }
    for (int event = 0; event < JOB_EVENT_COUNT; event++)
        ck_assert_uint_eq(reached[event], JOB_LIFE[event].to);
}
END_TEST

void add_job_life_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_cell_leads_where_it_should, 0, JOB_EVENT_COUNT * STATES_WITH_NEW);
    tcase_add_test(tests, a_job_waits_for_its_parents_then_its_time_then_room);
    tcase_add_test(tests, a_job_that_was_ready_stays_so_when_the_clock_goes_back);
    tcase_add_test(tests, a_failure_is_retried_unless_the_job_is_stopped_or_its_pool_closed);
    tcase_add_test(tests, a_start_whose_result_is_known_costs_no_write);
    tcase_add_test(tests, random_lives_keep_the_rules_and_reach_just_the_states_that_the_table_names);
}
