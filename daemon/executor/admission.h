/* When a pool starts a worker, queues a task or is full: ThreadPoolExecutor's rules as pure functions. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    int64_t core_size;
    int64_t maximum_size;
    int64_t queue_capacity;
    bool eager;
    bool paused;
    int64_t workers;
    int64_t idle_workers;
    int64_t queued;
    int64_t in_line; /* held back while the queue had no room */
} pool_load;

typedef enum { ADMIT_NEW_WORKER, ADMIT_IDLE_WORKER, ADMIT_QUEUE, ADMIT_IN_LINE, ADMIT_FULL } admission;

admission admission_decide(const pool_load *load);
/* For a task that its needs or locks hold back. */
admission admission_decide_held_back(const pool_load *load, bool can_wait);

/* Whether the head of the queue should get a worker of its own. */
bool admission_wants_worker(const pool_load *load);
