/* jobctl-web: what `jobctl web` runs. This file decides who is served. */
#include "client/screen/terminal.h"
#include "client/web/assets.h"
#include "client/web/relay.h"
#include "proto/base/http_server.h"
#include "proto/base/memory.h"

#include <event2/event.h>
#include <signal.h>
#include <sys/random.h>

enum { TOKEN_BYTES = 16, PREFIX_LENGTH = 2 * TOKEN_BYTES + 2 };

static const char *socket_path;

/* "/TOKEN/". Not a cookie, which a browser would also send to every other port of this host. */
static char prefix[PREFIX_LENGTH + 1];

static void make_token(void) {
    unsigned char random[TOKEN_BYTES];
    if (getrandom(random, sizeof random, 0) != sizeof random)
        die("cannot get random bytes: %m");
    prefix[0] = '/';
    for (size_t i = 0; i < TOKEN_BYTES; i++)
        snprintf(prefix + 1 + 2 * i, 4, "%02x/", random[i]);
}

/* In a time that does not tell how much of it was right. */
static bool has_token(const char *path) {
    if (strlen(path) < PREFIX_LENGTH)
        return false;
    volatile int difference = 0;
    for (size_t i = 0; i < PREFIX_LENGTH; i++)
        difference |= path[i] ^ prefix[i];
    return !difference;
}

/* Any port, since a tunnel may end on another. Any other name could be one that an attacker has pointed here. */
static bool is_loopback(const char *host) {
    static const char *const names[] = {"127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; host && i < COUNT_OF(names); i++) {
        size_t length = strlen(names[i]);
        if (strncasecmp(host, names[i], length) == 0 &&
            (!host[length] || (host[length] == ':' && !host[length + 1 + strspn(host + length + 1, "0123456789")])))
            return true;
    }
    return false;
}

static const char *reason_to_refuse(struct evhttp_request *request) {
    const char *host = evhttp_find_header(evhttp_request_get_input_headers(request), "Host");
    const char *origin = evhttp_find_header(evhttp_request_get_input_headers(request), "Origin");
    if (!is_loopback(host))
        return "This page is served only as 127.0.0.1 or localhost.\n";
    if (origin && (strncmp(origin, "http://", 7) != 0 || strcasecmp(origin + 7, host) != 0))
        return "Other sites may not use this page.\n";
    return has_token(http_path(request)) ? NULL : "Open the whole URL that `jobctl web` printed, with its token.\n";
}

static void route(struct evhttp_request *request) {
    http_add_header(request, "Content-Security-Policy",
                    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; "
                    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'");
    http_add_header(request, "Referrer-Policy", "same-origin");
    const char *refusal = reason_to_refuse(request);
    if (refusal) {
        http_reply_text(request, HTTP_FORBIDDEN, refusal);
        return;
    }
    const char *name = http_path(request) + PREFIX_LENGTH;
    bool is_api = strcmp(name, "api") == 0;
    if (!(evhttp_request_get_command(request) & (EVHTTP_REQ_GET | EVHTTP_REQ_HEAD | (is_api ? EVHTTP_REQ_POST : 0)))) {
        http_add_header(request, "Allow", is_api ? "GET, HEAD, POST" : "GET, HEAD");
        http_reply_text(request, HTTP_BADMETHOD, "That method is not served here.\n");
    } else if (is_api) {
        relay_serve(request, socket_path);
    } else {
        assets_serve(request, name);
    }
}

int main(int argc, char **argv) {
    if (argc != 3)
        die_with(EXIT_USAGE, "this is a part of jobctl; run `jobctl web`");
    socket_path = argv[1];
    signal(SIGPIPE, SIG_IGN);
    make_token();
    problem why;
    int fd = http_server_bind(argv[2], &why);
    if (fd < 0)
        die("%s", why.message);
    struct event_base *base = memory_check(event_base_new());
    http_server_init(base, route);
    http_server_listen(fd);
    printf("http://127.0.0.1:%d%s\n", http_server_port(fd), prefix);
    say("open that URL in a browser; whoever has it can see and control your jobs. Ctrl-C stops serving it");
    return event_base_dispatch(base) < 0;
}
