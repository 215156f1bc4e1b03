/* What this node publishes of itself. Dispatcher thread only. */
#pragma once

#include <jansson.h>

/* A new object, with `pools` and `about` as the table `nodes` has them. */
json_t *node_report_create(json_t *refused_users);
