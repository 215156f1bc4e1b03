/* Asks nvidia-smi which GPUs the machine has. Any thread that may block. */
#pragma once

#include "daemon/pools/resources.h"

/* The problem is PROBLEM_NOT_FOUND if there is no such program. */
gpu_lister gpu_list_ask;
