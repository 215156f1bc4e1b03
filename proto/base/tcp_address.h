/* ADDRESS:PORT, as the `http` setting takes it. Pure functions. */
#pragma once

#include "proto/base/problem.h"

#include <netinet/in.h>

typedef union {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
} tcp_address;

/* Numbers only, and "localhost", so that no name server is asked. */
bool tcp_address_parse(const char *text, tcp_address *out, problem *why);
