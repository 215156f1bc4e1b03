#include "daemon/model/recovery_rule.h"

recovery_action recovery_rule_decide(const attempt_evidence *evidence) {
    if (evidence->trace == TRACE_FINISHED)
        return RECOVERY_RECORD;
    if (!evidence->is_of_this_boot)
        return RECOVERY_INTERRUPT;
    if (evidence->trace == TRACE_STARTED)
        return evidence->runner_is_alive ? RECOVERY_ADOPT : RECOVERY_KILL_AND_INTERRUPT;
    return evidence->journal_is_damaged ? RECOVERY_KILL_AND_INTERRUPT : RECOVERY_QUEUE_AGAIN;
}
