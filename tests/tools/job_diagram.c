/* Prints the diagram of a job's states for docs/jobs.md, from the daemon's own table. */
#include "daemon/model/job_life.h"

#include <stdio.h>

static void add_states(buffer *out, unsigned states) {
    if (states == ENDED_STATES) {
        buffer_add_text(out, "any ended state");
        return;
    }
    if (job_state_in(JOB_NEW, states))
        buffer_add_text(out, "(new)");
    for (int state = 0; state < JOB_STATE_COUNT; state++)
        if (job_state_in(state, states))
            buffer_format(out, "%s%s", out->size ? ", " : "", JOB_STATE_NAMES[state]);
}

int main(void) {
    for (const job_rule *rule = JOB_LIFE; rule < JOB_LIFE + JOB_EVENT_COUNT; rule++) {
        if (!rule->to)
            continue;
        buffer from = {0};
        buffer to = {0};
        add_states(&from, rule->from);
        add_states(&to, rule->to);
        printf("    %16s ── %s ", from.data, rule->description);
        for (size_t width = strlen(rule->description); width < 23; width++)
            fputs("─", stdout);
        printf("► %s\n", to.data);
        buffer_free(&from);
        buffer_free(&to);
    }
    return 0;
}
