#include "daemon/server/listener.h"

#include "daemon/log.h"
#include "daemon/loop.h"
#include "daemon/server/connection.h"
#include "daemon/site.h"
#include "proto/clock.h"
#include "proto/paths.h"

#include <errno.h>
#include <event2/listener.h>
#include <sys/stat.h>
#include <unistd.h>

enum { ACCEPT_PAUSE_MS = 100, STALE_PATIENCE_MS = 1000 };

static int listening_fd;
static struct evconnlistener *listener;
static struct event *resume_timer;

static void remove_if_stale(const char *path) {
    struct stat file;
    if (lstat(path, &file) < 0)
        return;
    if (!S_ISSOCK(file.st_mode))
        log_fatal("%s exists and is not a socket; remove it, or name another with --socket", path);
    /* A runner that a daemon was starting when it was killed holds that daemon's socket for a moment longer. */
    int64_t deadline = clock_steady_ms() + STALE_PATIENCE_MS;
    for (int probe; (probe = paths_connect(path, SOCK_NONBLOCK)) >= 0 || errno == EAGAIN; clock_sleep_ms(20)) {
        if (probe >= 0)
            close(probe);
        if (clock_steady_ms() > deadline)
            log_fatal("another daemon is already running on the socket %s", path);
    }
    if (errno != ECONNREFUSED || unlink(path) < 0)
        log_fatal("cannot replace the socket %s: %m", path);
}

void listener_open(const char *path) {
    struct sockaddr_un address;
    problem why;
    if (!paths_socket_address(path, &address, &why))
        log_fatal("%s", why.message);
    remove_if_stale(path);
    listening_fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    /* Anyone may connect to root's daemon, which then decides by who they are. */
    mode_t usual_mask = umask(geteuid() ? 0177 : 0111);
    if (bind(listening_fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(listening_fd, SOMAXCONN) < 0)
        log_fatal("cannot listen on %s: %m", path);
    umask(usual_mask);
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
    listener = evconnlistener_new(loop_base(), on_accept, NULL, LEV_OPT_CLOSE_ON_EXEC | LEV_OPT_CLOSE_ON_FREE, 0,
                                  listening_fd);
    evconnlistener_set_error_cb(listener, on_accept_error);
}

void listener_close(void) {
    unlink(site.socket_path);
    event_del(resume_timer);
    evconnlistener_free(listener);
}
