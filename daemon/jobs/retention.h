/* Removes ended jobs and their output by age, count and size, in small steps. Past a limit on count or size it takes
 * from whoever holds most. Store thread, unless said otherwise. */
#pragma once

#include "daemon/jobs/lifecycle.h"
#include "proto/base/id_set.h"

#include <sys/queue.h>

void retention_init(void);
/* Main thread. It is called before a job is removed. */
void retention_set_observer(void (*observer)(const job_row *job));

job_observer retention_observe;

/* The limits have changed. */
void retention_look_again(void);

/* Removes an ended job, unless an unfinished job or a client needs it. */
bool retention_try_remove(const job_row *job);

/* Keeps a set of jobs, which is borrowed and may grow. All zero to begin with. */
typedef struct job_pin {
    const id_set *ids; /* NULL while it keeps nothing */
    LIST_ENTRY(job_pin) link;
} job_pin;

void retention_pin(job_pin *pin, const id_set *ids);
void retention_unpin(job_pin *pin);

/* The jobs that one client has asked to be kept. Any thread may create and release a hold; releasing frees it. */
typedef struct job_hold job_hold;
job_hold *retention_hold_create(void);
void retention_hold_add(job_hold *hold, int64_t first, int64_t last);
void retention_hold_release(job_hold *hold);
