/* The page's files. All but Chart.js are part of the program. */
#pragma once

#include <event2/http.h>

/* `name` is empty for the page itself. */
void assets_serve(struct evhttp_request *request, const char *name);
