/* How a grant reaches its job: as variables, and as the limits of a cgroup. Any thread. */
#pragma once

#include "daemon/runner/protocol/wire.h"
#include "proto/base/buffer.h"

/* `granted` is a text of needs.h, or NULL. */
void grant_delivery_set_variables(buffer *environment, const char *granted, int64_t slot);

/* Sets the limits that this machine can enforce. False if there are none, so the job needs no cgroup. */
bool grant_delivery_set_limits(start_extras *extras, const char *granted, int64_t process_limit);
