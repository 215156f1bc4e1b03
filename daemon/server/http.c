#include "daemon/server/http.h"

#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "daemon/os/site.h"
#include "daemon/pools/pool_stats.h"
#include "daemon/server/metrics.h"
#include "daemon/store/db_info.h"
#include "daemon/store/store.h"
#include "proto/base/http_server.h"
#include "proto/base/memory.h"
#include "proto/prometheus.h"

#include <pthread.h>
#include <unistd.h>

enum { STORE_PATIENCE_MS = 3000 };

/* A request that needs the store thread. */
typedef struct {
    struct evhttp_request *request; /* NULL once it has been answered without it */
    bool wants_metrics;
    bool is_healthy;
    problem why;
    json_t *metrics;
    store_op op;
    loop_message message;
    struct event *timer;
} store_query;

typedef struct {
    loop_message message;
    int fd;
} socket_message;

static int overdue_queries;
static pthread_mutex_t address_lock = PTHREAD_MUTEX_INITIALIZER;
static char current_address[LONGEST_ADDRESS + 1];

static void reply_with_metrics(struct evhttp_request *request, json_t *metrics) {
    buffer text = {0};
    prometheus_format(&text, metrics);
    http_reply(request, HTTP_OK, "text/plain; version=0.0.4; charset=utf-8", text.data, text.size);
    buffer_free(&text);
}

static void reply_without_store(struct evhttp_request *request, bool wants_metrics) {
    if (!wants_metrics) {
        http_reply_text(request, HTTP_SERVUNAVAIL, "jobs cannot be stored: the disk does not answer\n");
        return;
    }
    json_t *metrics = metrics_without_store();
    reply_with_metrics(request, metrics);
    json_decref(metrics);
}

static void on_overdue(evutil_socket_t fd, short what, void *subject) {
    (void)fd, (void)what;
    store_query *self = subject;
    reply_without_store(self->request, self->wants_metrics);
    self->request = NULL;
    overdue_queries++;
}

static void reply_with_health(const store_query *self) {
    char *text =
        self->is_healthy ? memory_string("ok\n") : memory_format("jobs cannot be stored: %s\n", self->why.message);
    http_reply_text(self->request, self->is_healthy ? HTTP_OK : HTTP_SERVUNAVAIL, text);
    free(text);
}

static void deliver(loop_message *message) {
    store_query *self = CONTAINER_OF(message, store_query, message);
    if (!self->request)
        overdue_queries--;
    else if (self->wants_metrics)
        reply_with_metrics(self->request, self->metrics);
    else
        reply_with_health(self);
    json_decref(self->metrics);
    event_free(self->timer);
    free(self);
}

static store_status run_query(store_op *op) {
    store_query *self = CONTAINER_OF(op, store_query, op);
    self->is_healthy = store_check_disk_space(&self->why);
    if (self->wants_metrics && !self->metrics)
        self->metrics = metrics_gather(UNSET);
    else if (!self->wants_metrics && self->is_healthy)
        store_db_info_try_writing();
    return STORE_FINISHED;
}

static void on_refused(store_op *op) {
    store_query *self = CONTAINER_OF(op, store_query, op);
    self->is_healthy = false;
    self->why = *store_write_problem();
}

static void on_finished(store_op *op) {
    loop_post(&CONTAINER_OF(op, store_query, op)->message);
}

static void ask_store(struct evhttp_request *request, bool wants_metrics) {
    if (overdue_queries) {
        reply_without_store(request, wants_metrics);
        return;
    }
    store_query *self = memory_zeroed(sizeof *self);
    *self = (store_query){.request = request,
                          .wants_metrics = wants_metrics,
                          .op = {.run = run_query, .finished = on_finished, .refused = on_refused},
                          .message.deliver = deliver,
                          .timer = evtimer_new(loop_base(), on_overdue, self)};
    loop_set_timer(self->timer, STORE_PATIENCE_MS);
    store_wake(&self->op);
}

static void reply_with_stats(struct evhttp_request *request) {
    problem never;
    http_reply_json(request, HTTP_OK, pool_stats_report(NULL, false, &never));
}

static void route(struct evhttp_request *request) {
    const char *path = http_path(request);
    if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD))) {
        http_add_header(request, "Allow", "GET, HEAD");
        http_reply_text(request, HTTP_BADMETHOD, "this server is read-only\n");
    } else if (strcmp(path, "/stats") == 0) {
        reply_with_stats(request);
    } else if (strcmp(path, "/metrics") == 0 || strcmp(path, "/healthz") == 0) {
        ask_store(request, strcmp(path, "/metrics") == 0);
    } else {
        http_reply_text(request, HTTP_NOTFOUND,
                        "jobd serves /stats, /metrics and /healthz here; `jobctl web` serves the page\n");
    }
}

void http_init(void) {
    http_server_init(loop_base(), route);
}

bool http_prepare(const config *wanted, http_change *change, problem *why) {
    const char *address = site.http_address          ? site.http_address
                          : wanted->daemon.http.size ? wanted->daemon.http.data
                                                     : "";
    pthread_mutex_lock(&address_lock);
    bool is_same = strcmp(address, current_address) == 0;
    bool is_serving = *current_address;
    pthread_mutex_unlock(&address_lock);
    *change = (http_change){.fd = -1};
    if (!is_same && *address && (change->fd = http_server_bind(address, why)) < 0)
        return FAIL_AT(why, is_serving ? "http (to keep the port and change the address, restart jobd): " : "http: ");
    change->address = is_same ? NULL : memory_string(address);
    return true;
}

static void use_socket(loop_message *message) {
    socket_message *posted = CONTAINER_OF(message, socket_message, message);
    http_server_listen(posted->fd);
    free(posted);
}

void http_apply(http_change *change) {
    if (!change->address)
        return;
    pthread_mutex_lock(&address_lock);
    snprintf(current_address, sizeof current_address, "%s", change->address);
    pthread_mutex_unlock(&address_lock);
    if (change->fd >= 0)
        log_message(LOG_NOTICE, "serving http://%.*s:%d/metrics",
                    (int)(strrchr(change->address, ':') - change->address), change->address,
                    http_server_port(change->fd));
    socket_message *posted = memory_zeroed(sizeof *posted);
    *posted = (socket_message){.message.deliver = use_socket, .fd = change->fd};
    loop_post(&posted->message);
    change->fd = -1;
    http_change_free(change);
}

void http_change_free(http_change *change) {
    if (change->address && change->fd >= 0)
        close(change->fd);
    free(change->address);
    change->address = NULL;
}
