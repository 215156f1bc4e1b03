#include "daemon/signals.h"

#include "daemon/os/accounts.h"
#include "daemon/os/loop.h"
#include "daemon/os/site.h"
#include "daemon/server/dispatch.h"
#include "proto/base/memory.h"

#include <signal.h>
#include <unistd.h>

/* timeout(1) and some inits send one request twice: to the process, and to its group. */
enum { ONE_REQUEST_MS = 50 };

static struct event *request_timer;
static term_action next_action;
static bool has_cut_short;
static bool leaves_jobs;

static void drop_when_answered(call *request) {
    if (request->stage == CALL_ANSWERED)
        call_free(request);
}

static void ask(client *sender, const char *request) {
    if (!sender->is_owner)
        TAILQ_INIT(&sender->held_calls);
    sender->uid = account_of_owner()->id;
    sender->is_owner = sender->is_allowed = true;
    dispatch_line(sender, request, strlen(request), true, drop_when_answered);
}

static void on_hangup(evutil_socket_t number, short what, void *unused) {
    (void)number, (void)what, (void)unused;
    static client sender = {.name = "the sender of a HUP"};
    ask(&sender, "{\"op\":\"reload\"}");
}

/* Each further one is less patient. With --crontab the daemon stays for the results, which the console is to have. */
static void on_request_to_stop(evutil_socket_t number, short what, void *unused) {
    (void)number, (void)what, (void)unused;
    static client sender = {.name = "the sender of a TERM"};
    if (next_action == ON_TERM_WAIT) {
        ask(&sender, "{\"op\":\"shutdown\"}");
        next_action = ON_TERM_STOP;
    } else if (next_action == ON_TERM_STOP && site.crontab_path) {
        ask(&sender, "{\"op\":\"shutdown\",\"now\":true}");
        next_action = ON_TERM_LEAVE;
    } else {
        has_cut_short = true;
        loop_stop();
    }
}

static void on_terminate(evutil_socket_t number, short what, void *unused) {
    if (next_action != ON_TERM_WAIT && !site.crontab_path)
        on_request_to_stop(number, what, unused);
    else if (!evtimer_pending(request_timer, NULL))
        loop_set_timer(request_timer, ONE_REQUEST_MS);
}

void signals_handle(term_action on_term) {
    static const int numbers[] = {SIGHUP, SIGINT, SIGTERM};
    static struct event *events[COUNT_OF(numbers)];
    next_action = on_term != ON_TERM_USUAL ? on_term : site.crontab_path ? ON_TERM_WAIT : ON_TERM_LEAVE;
    leaves_jobs = next_action == ON_TERM_LEAVE;
    request_timer = evtimer_new(loop_base(), on_request_to_stop, NULL);
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        events[i] = evsignal_new(loop_base(), numbers[i], numbers[i] == SIGHUP ? on_hangup : on_terminate, NULL);
        evsignal_add(events[i], NULL);
    }
}

/* Everything else ends with PID 1. */
bool signals_ask_to_stop_jobs(void) {
    return has_cut_short ? !leaves_jobs || getpid() == 1 : getpid() == 1 && !site.crontab_path;
}

bool signals_leave_jobs(void) {
    return has_cut_short && !signals_ask_to_stop_jobs();
}
