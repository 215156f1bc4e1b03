/* Words the reasons and warnings that sql/ gives as objects, with the daemon's own code. Pure functions. */
#pragma once

#include <jansson.h>

/* In place: its `warning`, and the `reason` of its `job` or `jobs`. */
void wording_complete(json_t *reply);
