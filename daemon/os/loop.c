#include "daemon/os/loop.h"

#include "daemon/os/log.h"

#include <event2/thread.h>
#include <pthread.h>

TAILQ_HEAD(message_list, loop_message);

static struct event_base *base;
static struct event *mail_event;
static pthread_mutex_t mail_lock = PTHREAD_MUTEX_INITIALIZER;
static struct message_list mail = TAILQ_HEAD_INITIALIZER(mail);

static void deliver_mail(evutil_socket_t fd, short what, void *unused) {
    (void)fd, (void)what, (void)unused;
    struct message_list taken = TAILQ_HEAD_INITIALIZER(taken);
    pthread_mutex_lock(&mail_lock);
    TAILQ_CONCAT(&taken, &mail, link);
    pthread_mutex_unlock(&mail_lock);
    for (loop_message *message = TAILQ_FIRST(&taken), *next; message; message = next) {
        next = TAILQ_NEXT(message, link);
        message->deliver(message);
    }
}

void loop_init(void) {
    evthread_use_pthreads();
    base = event_base_new();
    if (!base)
        log_fatal("cannot start the event loop: %m");
    mail_event = event_new(base, -1, 0, deliver_mail, NULL);
}

struct event_base *loop_base(void) {
    return base;
}

void loop_post(loop_message *message) {
    pthread_mutex_lock(&mail_lock);
    bool first = TAILQ_EMPTY(&mail);
    TAILQ_INSERT_TAIL(&mail, message, link);
    pthread_mutex_unlock(&mail_lock);
    if (first)
        event_active(mail_event, 0, 0);
}

void loop_run(void) {
    event_base_loop(base, EVLOOP_NO_EXIT_ON_EMPTY);
}

void loop_stop(void) {
    event_base_loopexit(base, NULL);
}

void loop_run_once(void) {
    event_base_loop(base, EVLOOP_NONBLOCK | EVLOOP_ONCE);
}

void loop_set_timer(struct event *timer, int64_t delay_ms) {
    evtimer_add(timer, (&(struct timeval){.tv_sec = delay_ms / 1000, .tv_usec = delay_ms % 1000 * 1000}));
}
