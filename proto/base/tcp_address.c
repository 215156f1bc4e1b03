#include "proto/base/tcp_address.h"

#include "proto/base/units.h"

#include <arpa/inet.h>
#include <string.h>

bool tcp_address_parse(const char *text, tcp_address *out, problem *why) {
    const char *colon = strrchr(text, ':');
    int64_t port;
    memset(out, 0, sizeof *out);
    if (colon && colon - text < INET6_ADDRSTRLEN + 2 && units_parse_integer(colon + 1, &port) && port >= 0 &&
        port <= UINT16_MAX) {
        bool is_v6 = *text == '[' && colon[-1] == ']';
        char host[INET6_ADDRSTRLEN + 2];
        snprintf(host, sizeof host, "%.*s", (int)(colon - text) - 2 * is_v6, text + is_v6);
        out->any.sa_family = is_v6 ? AF_INET6 : AF_INET;
        *(is_v6 ? &out->v6.sin6_port : &out->v4.sin_port) = htons((uint16_t)port);
        if (is_v6 ? inet_pton(AF_INET6, host, &out->v6.sin6_addr)
                  : inet_pton(AF_INET, strcasecmp(host, "localhost") ? host : "127.0.0.1", &out->v4.sin_addr))
            return true;
    }
    return FAIL_BAD(why, "expected ADDRESS:PORT, as in 127.0.0.1:9464, 0.0.0.0:9464 or [::1]:9464, not \"%.80s\"",
                    text);
}
