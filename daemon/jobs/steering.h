/* What retry, update, pause, resume and first do to one job. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/bulk.h"

/* New details for a request of this user. `set` is only for an update, and is borrowed. */
json_t *steering_describe(intent_action action, int64_t asker, json_t *set);
job_changer steering_apply;
