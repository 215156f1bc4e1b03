#include "client/web/relay.h"

#include "proto/base/http_server.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/frame.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <event2/event.h>
#include <sys/socket.h>

enum { PATIENCE_SECONDS = 8 };

static const char *const READS[] = {"metrics",       "list",          "queue", "failures", "select",
                                    "tally",         "resources",     "get",   "logs",     "batch.list",
                                    "schedule.list", "schedule.show", NULL};
static const char *const CHANGES[] = {
    "cancel",   "retry",          "pause",           "resume",       "first",      "pool.pause",  "pool.resume",
    "pool.set", "schedule.pause", "schedule.resume", "schedule.run", "node.drain", "node.resume", NULL};
/* Other settings, such as hooks, would let the page run commands. */
static const char *const SIZES[] = {"size", "corePoolSize", "maximumPoolSize", NULL};

static bool is_among(const char *name, const char *const *names) {
    while (*names && !(name && strcmp(*names, name) == 0))
        names++;
    return *names != NULL;
}

static bool check(const json_t *message, bool is_post, problem *why) {
    const char *op = json_string_value(json_object_get(message, "op"));
    if (!is_among(op, READS) && !is_among(op, CHANGES))
        return FAIL(why, PROBLEM_DENIED, "the page has no use for that op");
    if (!is_post && is_among(op, CHANGES))
        return FAIL(why, PROBLEM_DENIED, "%s needs a POST", op);
    const char *setting;
    const json_t *value;
    json_object_foreach (json_object_get(message, "settings"), setting, value)
        if (!is_among(setting, SIZES))
            return FAIL(why, PROBLEM_DENIED, "the page may change only a pool's sizes");
    return true;
}

static void refuse(struct evhttp_request *request, int status, const problem *why) {
    http_reply_json(request, status, problem_to_reply(why));
}

static void report_no_answer(struct evhttp_request *request) {
    refuse(request, HTTP_SERVUNAVAIL, &(problem){PROBLEM_TIMEOUT, .message = "the daemon does not answer"});
}

static void on_reply(struct bufferevent *stream, void *request) {
    struct evbuffer *input = bufferevent_get_input(stream);
    size_t size = evbuffer_get_length(input);
    struct evbuffer_ptr last;
    char byte = 0;
    if (evbuffer_ptr_set(input, &last, size - 1, EVBUFFER_PTR_SET) < 0 ||
        evbuffer_copyout_from(input, &last, &byte, 1) < 1 || byte != '\n')
        return;
    http_reply(request, HTTP_OK, "application/json", (const char *)evbuffer_pullup(input, -1), size);
    bufferevent_free(stream);
}

static void on_trouble(struct bufferevent *stream, short what, void *request) {
    (void)what;
    report_no_answer(request);
    bufferevent_free(stream);
}

static void forward(struct evhttp_request *request, const json_t *message, const char *socket_path) {
    int fd = paths_connect(socket_path, SOCK_NONBLOCK);
    if (fd < 0) {
        report_no_answer(request);
        return;
    }
    struct event_base *base = evhttp_connection_get_base(evhttp_request_get_connection(request));
    struct bufferevent *stream = memory_check(bufferevent_socket_new(base, fd, BEV_OPT_CLOSE_ON_FREE));
    buffer line = {0};
    frame_add_line(&line, message);
    bufferevent_write(stream, line.data, line.size);
    buffer_free(&line);
    bufferevent_setcb(stream, on_reply, NULL, on_trouble, request);
    bufferevent_set_timeouts(stream, &(struct timeval){.tv_sec = PATIENCE_SECONDS}, NULL);
    bufferevent_enable(stream, EV_READ);
}

static json_t *read_message(struct evhttp_request *request, bool is_post, problem *why) {
    struct evbuffer *body = evhttp_request_get_input_buffer(request);
    if (is_post && evbuffer_get_length(body))
        return frame_parse((const char *)evbuffer_pullup(body, -1), evbuffer_get_length(body), why);
    const char *query = evhttp_uri_get_query(evhttp_request_get_evhttp_uri(request));
    size_t size;
    char *text = memory_check(evhttp_uridecode(query ? query : "", false, &size));
    json_t *message = frame_parse(text, size, why);
    free(text);
    return message;
}

void relay_serve(struct evhttp_request *request, const char *socket_path) {
    bool is_post = evhttp_request_get_command(request) == EVHTTP_REQ_POST;
    problem why;
    json_t *message = read_message(request, is_post, &why);
    if (message && check(message, is_post, &why))
        forward(request, message, socket_path);
    else
        refuse(request, message ? HTTP_FORBIDDEN : HTTP_BADREQUEST, &why);
    json_decref(message);
}
