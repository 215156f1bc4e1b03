#include "daemon/server/listener.h"

#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "daemon/os/site.h"
#include "daemon/os/unix_socket.h"
#include "daemon/server/connection.h"

#include <event2/listener.h>
#include <unistd.h>

enum { ACCEPT_PAUSE_MS = 100 };

static int listening_fd;
static struct evconnlistener *listener;
static struct event *resume_timer;

void listener_open(void) {
    /* A daemon that serves more than its owner decides by who has connected. */
    listening_fd = site.passed_socket >= 0 ? site.passed_socket
                                           : unix_socket_bind(site.socket_path, !geteuid() || site.crontab_path);
    /* Also a passed one, so that clients see this process as their peer. */
    if (listen(listening_fd, SOMAXCONN) < 0 || evutil_make_socket_nonblocking(listening_fd) < 0)
        log_fatal("cannot listen on %s: %m", site.socket_path);
}

static void on_accept(struct evconnlistener *source, evutil_socket_t fd, struct sockaddr *address, int size,
                      void *unused) {
    (void)source, (void)address, (void)size, (void)unused;
    connection_open(fd);
}

/* Out of descriptors, the socket would stay readable and the loop would spin. */
static void on_accept_error(struct evconnlistener *source, void *unused) {
    (void)unused;
    evconnlistener_disable(source);
    loop_set_timer(resume_timer, ACCEPT_PAUSE_MS);
}

static void resume(evutil_socket_t fd, short what, void *unused) {
    (void)fd, (void)what, (void)unused;
    evconnlistener_enable(listener);
}

void listener_start(void) {
    connections_init();
    resume_timer = evtimer_new(loop_base(), resume, NULL);
    listener = evconnlistener_new(loop_base(), on_accept, NULL, LEV_OPT_CLOSE_ON_EXEC, 0, listening_fd);
    evconnlistener_set_error_cb(listener, on_accept_error);
}

void listener_close(void) {
    event_del(resume_timer);
    evconnlistener_free(listener);
    if (site.passed_socket < 0) {
        unix_socket_remove(site.socket_path);
        close(listening_fd);
    }
}
