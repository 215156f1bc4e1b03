/* What a pool's worker does with an attempt. */
#pragma once

#include "daemon/executor/executor.h"

/* For pool_set_worker_callbacks. */
extern const executor_callbacks WORKER_CALLBACKS;
