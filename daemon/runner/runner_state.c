#include "daemon/runner/runner_state.h"

#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static bool listen_for_next_daemon(runner_state *self) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", self->socket_path);
    self->listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    return self->listener >= 0 && bind(self->listener, (struct sockaddr *)&address, sizeof address) == 0 &&
           listen(self->listener, 16) == 0;
}

/* A daemon that is gone shows as the end of its stream, which is noticed in the usual place. */
static void greet(const runner_state *self) {
    wire_send(self->control, MESSAGE_GREETING, &self->journal, sizeof self->journal);
}

bool runner_state_open(runner_state *self, const char *socket_path) {
    self->control = RUNNER_CONTROL_FD;
    self->listener = -1;
    self->journal_fd = socket_path ? RUNNER_JOURNAL_FD : -1;
    self->socket_path = socket_path;
    journal_init(&self->journal);

    sigset_t signals;
    sigfillset(&signals);
    sigprocmask(SIG_SETMASK, &signals, NULL);
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    self->signals = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    if (self->signals < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 || (socket_path && !listen_for_next_daemon(self)))
        return false;
    greet(self);
    return true;
}

void runner_state_accept(runner_state *self) {
    self->control = accept4(self->listener, NULL, NULL, SOCK_CLOEXEC);
    if (self->control >= 0)
        greet(self);
}

void runner_state_hang_up(runner_state *self) {
    if (self->control >= 0)
        close(self->control);
    self->control = -1;
    self->leaving = true; /* the next daemon may be a newer build, with runners of its own */
}

bool runner_state_read_signals(runner_state *self) {
    struct signalfd_siginfo pending[2];
    ssize_t size = read(self->signals, pending, sizeof pending);
    bool told_to_stop = false;
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *pending; i++)
        told_to_stop = told_to_stop || pending[i].ssi_signo == SIGTERM;
    self->leaving = self->leaving || told_to_stop;
    return told_to_stop;
}

bool runner_state_record(runner_state *self, size_t slot) {
    return self->journal_fd < 0 || journal_write(self->journal_fd, &self->journal.slots[slot], slot);
}

void runner_state_close(runner_state *self) {
    if (self->journal_fd >= 0) {
        unlink(self->socket_path);
        close(self->listener);
        close(self->journal_fd);
    }
    self->listener = self->journal_fd = -1;
    runner_state_hang_up(self);
}
