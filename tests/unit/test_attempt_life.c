#include "daemon/model/attempt_life.h"
#include "daemon/model/recovery_rule.h"
#include "proto/base/memory.h"
#include "tests/unit/suites.h"

/* A letter for each phase, in the order of attempt_phase. A dot: it cannot happen. */
static const char LETTERS[] = ".hocaerpdx";
static const char *const NEXT_PHASES[ATTEMPT_EVENT_COUNT] = {
    [ATTEMPT_ASSIGN] = ".cc...c...",   [ATTEMPT_COMPLETE] = "....e....x",     [ATTEMPT_HAND_BACK] = "...rr...dx",
    [ATTEMPT_POSTPONE] = "....p...dx", [ATTEMPT_CLAIM_STORED] = ".h.a..r.d.", [ATTEMPT_EXPIRE] = ".r........",
    [ATTEMPT_WITHDRAW] = ".d.daedpd.", [ATTEMPT_SYNC] = ".h.caedpd.",         [ATTEMPT_CLOSE] = ".....x.xx.",
};

START_TEST(every_event_in_every_phase_leads_where_it_should) {
    for (attempt_phase phase = 0; phase < PHASE_COUNT; phase++)
        ck_assert_int_eq(LETTERS[attempt_phase_after(phase, (attempt_event)_i)], NEXT_PHASES[_i][phase]);
}
END_TEST

static const struct {
    attempt_evidence evidence;
    recovery_action action;
} RECOVERIES[] = {
    {{true, TRACE_STARTED, true, false}, RECOVERY_ADOPT},
    {{true, TRACE_STARTED, false, false}, RECOVERY_KILL_AND_INTERRUPT},
    {{true, TRACE_FINISHED, false, true}, RECOVERY_RECORD},
    {{true, TRACE_NONE, true, false}, RECOVERY_QUEUE_AGAIN},
    {{true, TRACE_NONE, false, true}, RECOVERY_KILL_AND_INTERRUPT},
    {{false, TRACE_FINISHED, false, false}, RECOVERY_RECORD},
    {{false, TRACE_STARTED, false, false}, RECOVERY_INTERRUPT},
    {{false, TRACE_NONE, false, false}, RECOVERY_INTERRUPT},
};

START_TEST(recovery_follows_its_table) {
    ck_assert_int_eq(recovery_rule_decide(&RECOVERIES[_i].evidence), RECOVERIES[_i].action);
}
END_TEST

void add_attempt_life_tests(TCase *tests) {
    tcase_add_loop_test(tests, every_event_in_every_phase_leads_where_it_should, 0, ATTEMPT_EVENT_COUNT);
    tcase_add_loop_test(tests, recovery_follows_its_table, 0, COUNT_OF(RECOVERIES));
}
