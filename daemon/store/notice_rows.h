/* What the jobs that are notices are about, and the batches that are to have one. Store thread only. A value that is
 * absent is UNSET. */
#pragma once

#include "daemon/store/batch_rows.h"
#include "proto/notify.h"

/* A job, a run of a schedule, a schedule or a batch; or nothing, for a trial. */
typedef struct {
    int64_t job;
    int64_t schedule;
    int64_t uid;
    const char *batch;
} notice_topic;

typedef struct {
    int64_t subject;        /* the job that it is about */
    int64_t mailed_attempt; /* the one whose output it sends */
    char event[16];
    char pool[LONGEST_NAME + 1]; /* whose limits it runs under */
    char target[LONGEST_TARGET + 1];
} notice_row;

void store_notice_add(int64_t job, notice_topic topic, const notice_row *row);
bool store_notice_load(int64_t job, notice_row *row);
/* The newest about the topic's job, or else its schedule, or else its batch. */
void store_notices_select(notice_topic topic, int64_t limit, id_set *out);
bool store_notice_awaits_output(int64_t subject);
int64_t store_notices_count_pending(void);

/* For a job with `notify`: whether it had failed when it was last retried. */
void store_job_set_had_failed(int64_t job, bool had_failed);
bool store_job_had_failed(int64_t job);

/* A round is the jobs from `first_job` on, and has one notice at its end. */
typedef struct {
    notify_settings notify;
    int64_t first_job;
    int64_t awaited; /* no job of the round below this one is unfinished; UNSET once the round is over */
    int64_t is_open; /* more of its jobs are on their way */
    int64_t has_failed;
} batch_watch;

/* The caller frees `notify`, also if there is none. */
bool store_batch_watch_load(batch_id batch, batch_watch *watch);
/* One without targets is removed. The second writes only the numbers. */
void store_batch_watch_save(batch_id batch, const batch_watch *watch);
void store_batch_watch_save_progress(batch_id batch, const batch_watch *watch);
void store_batch_watches_remove(const char *name);
/* With `job` UNSET, whether any batch awaits one. */
bool store_batch_watch_awaits(int64_t job);
/* For a job of the round that leaves the history. The second adds those to a tally, and forgets them. */
void store_batch_count_removal(batch_id batch, int64_t state, bool is_unneeded);
void store_batch_take_removals(batch_id batch, batch_tally *tally);
