/* jobd-runner: the parent of one job at a time, for one of the daemon's workers. */
#include "daemon/os/crash_point.h"
#include "daemon/runner/supervise.h"
#include "proto/base/memory.h"

#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>

static bool wait_for_message(runner_state *runner) {
    struct pollfd fds[] = {{runner->control, POLLIN, 0}, {runner->signals, POLLIN, 0}};
    while (!runner->leaving && !fds[0].revents)
        if (poll(fds, COUNT_OF(fds), -1) > 0 && fds[1].revents)
            runner_state_read_signals(runner);
    return !runner->leaving;
}

static bool run_job(runner_state *runner, const message_header *header, signal_set early_signals) {
    char *payload = memory_resize(NULL, header->size, 1);
    launch_plan plan;
    bool understood = wire_read(runner->control, payload, header->size);
    if (understood)
        CRASH_POINT("runner-read-request");
    understood = understood && launch_plan_parse(&plan, payload, header->size);
    if (understood) {
        plan.early_signals = early_signals;
        supervise_attempt(runner, &plan);
        free(plan.words);
    }
    free(payload);
    return understood;
}

static bool serve_message(runner_state *runner) {
    static signal_set early_signals;
    message_header header;
    if (!wire_read(runner->control, &header, sizeof header) || header.version != WIRE_VERSION)
        return false;
    if (header.type != MESSAGE_START)
        return wire_read_payload(runner->control, &header, &early_signals,
                                 header.type == MESSAGE_EARLY_SIGNALS ? sizeof early_signals : 0);
    signal_set for_this_job = early_signals;
    early_signals = 0;
    return run_job(runner, &header, for_this_job);
}

int main(int argc, char **argv) {
    static runner_state runner;
    prctl(PR_SET_NAME, "jobd-runner");
    if (!runner_state_open(&runner, argc > 1 ? argv[1] : NULL)) {
        perror("jobd-runner");
        return 1;
    }
    while (wait_for_message(&runner) && serve_message(&runner)) {
    }
    runner_state_close(&runner);
    return 0;
}
