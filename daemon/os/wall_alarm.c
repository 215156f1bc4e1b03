#include "daemon/os/wall_alarm.h"

#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <sys/timerfd.h>
#include <unistd.h>

struct wall_alarm {
    int fd;
    struct event *event;
    event_callback_fn callback;
    void *argument;
};

static void on_alarm(evutil_socket_t fd, short what, void *subject) {
    const wall_alarm *self = subject;
    uint64_t expirations;
    if (read(fd, &expirations, sizeof expirations) > 0 || errno == ECANCELED)
        self->callback(fd, what, self->argument);
}

wall_alarm *wall_alarm_create(event_callback_fn callback, void *argument) {
    wall_alarm *self = memory_zeroed(sizeof *self);
    *self = (wall_alarm){.callback = callback, .argument = argument};
    self->fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
    if (self->fd < 0)
        log_fatal("cannot make a timer: %m");
    self->event = event_new(loop_base(), self->fd, EV_READ | EV_PERSIST, on_alarm, self);
    event_add(self->event, NULL);
    return self;
}

void wall_alarm_set(const wall_alarm *self, int64_t at) {
    struct itimerspec when = {.it_value = clock_timespec(at == INT64_MAX ? 0 : at * 1000)};
    timerfd_settime(self->fd, at == INT64_MAX ? 0 : TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &when, NULL);
}
