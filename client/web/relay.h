/* Passes the page's requests on to the daemon, each on a connection of its own, as far as the page needs them. */
#pragma once

#include <event2/http.h>

/* The request for the daemon is the query of a GET, or the body of a POST. */
void relay_serve(struct evhttp_request *request, const char *socket_path);
