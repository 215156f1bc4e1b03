/* Ended jobs: how many there are, and removing them. Store thread only. */
#pragma once

#include "daemon/store/charges.h"
#include "daemon/store/job_rows.h"

/* A place in the order in which jobs ended. */
typedef struct {
    int64_t finished_at;
    int64_t id;
    int64_t uid; /* of that job */
} history_cursor;

typedef struct {
    int64_t job;
    int64_t attempts;
} trash_row;

history_size store_history_size(void);

/* Counts a job in (1) or out (-1). The sum is written once, by the flush before each commit. */
void store_history_count(const job_row *job, int direction);
void store_history_flush(void);
/* It rises whenever an ended job is retried or removed. */
uint64_t store_history_revision(void);

/* Moves to the job that ended next. False at the end. */
bool store_history_next(history_cursor *at);

/* Removes an ended job. If it may have output files, it goes into the trash. */
void store_history_remove(const job_row *job);

/* Keeps an ended job, and puts only its output into the trash. */
void store_history_drop_output(const job_row *job);

size_t store_trash_load(trash_row *rows, size_t limit);
void store_trash_remove(const trash_row *row);
