/* A batch with failFast loses the rest of its jobs at a failure. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"

job_observer fail_fast_observe;
