#include "daemon/runner/freezer.h"

#include "daemon/os/processes.h"
#include "proto/base/clock.h"

#include <signal.h>
#include <unistd.h>

enum { MOST_ROUNDS = 100 };

/* A signal to a group also reaches a child that is being forked, and members that /proc hides. */
static void send_to(const process *target, int number) {
    kill(target->pid, number);
    if (target->pid == target->group && target->group != getpgrp())
        kill(-target->group, number);
}

/* Parents go first, so that none sees its child stop. A process may fork until it has stopped, so the search is
 * repeated until it finds all of them at rest; one that waits in the kernel is given up on, and stops when it returns.
 */
void freezer_stop_all(void) {
    bool has_moving = true;
    for (int round = 0; has_moving && round < MOST_ROUNDS; round++) {
        clock_sleep_ms(round > 1);
        process_set found = processes_below_self();
        has_moving = round == 0;
        for (const process *each = found.items; each < found.items + found.count; each++) {
            send_to(each, SIGSTOP);
            has_moving = has_moving || !(each->is_stopped || each->is_zombie || each->is_hidden);
        }
        processes_free(&found);
    }
}

void freezer_continue_all(void) {
    process_set found = processes_below_self();
    for (size_t i = found.count; i--;)
        send_to(&found.items[i], SIGCONT);
    processes_free(&found);
}
