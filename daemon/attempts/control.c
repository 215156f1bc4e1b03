#include "daemon/attempts/control.h"

#include <signal.h>

/* As in the kernel: a signal is pending once, and CONT and the stop signals undo each other. */
void control_add_signal(attempt_control *self, int number) {
    const signal_set stops = SIGNAL_BIT(SIGSTOP) | SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGTTIN) | SIGNAL_BIT(SIGTTOU);
    self->pending_signals &= ~(number == SIGCONT ? stops : SIGNAL_BIT(number) & stops ? SIGNAL_BIT(SIGCONT) : 0);
    self->pending_signals |= SIGNAL_BIT(number);
}

void control_send(attempt_control *self) {
    if (self->target != CONTROL_NOWHERE && self->is_cancelled)
        wire_try_send(self->fd, MESSAGE_CANCEL, NULL, 0);
    if (self->target == CONTROL_TO_JOB && self->must_tell_frozen)
        self->must_tell_frozen = !wire_try_send(self->fd, MESSAGE_FREEZE, &(int32_t){self->is_frozen}, sizeof(int32_t));
    for (int32_t number = 1; self->target == CONTROL_TO_JOB && self->pending_signals && number < NSIG; number++)
        if ((self->pending_signals & SIGNAL_BIT(number)) &&
            wire_try_send(self->fd, MESSAGE_SIGNAL, &number, sizeof number))
            self->pending_signals &= ~SIGNAL_BIT(number);
}
