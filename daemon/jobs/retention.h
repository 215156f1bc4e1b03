/* Removes ended jobs and their output by age, count and size, in small steps. Store thread, unless said otherwise. */
#pragma once

#include "daemon/store/job_rows.h"
#include "proto/base/id_set.h"

void retention_init(void);

/* A job has ended; a client has let go of some; the limits have changed. */
void retention_note_ended(void);
void retention_note_released(void);
void retention_look_again(void);

/* Removes an ended job, unless an unfinished job or a client needs it. */
bool retention_try_remove(const job_row *job);

/* The jobs that one client has asked to be kept. Any thread may create and release a hold; releasing frees it. */
typedef struct job_hold job_hold;
job_hold *retention_hold_create(void);
void retention_hold_add(job_hold *hold, int64_t first, int64_t last);
void retention_hold_release(job_hold *hold);
