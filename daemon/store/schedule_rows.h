/* Schedules, and which jobs they have fired. Store thread only. A value that is absent is UNSET. */
#pragma once

#include "daemon/model/job.h"
#include "daemon/store/job_rows.h"
#include "proto/base/id_set.h"

typedef struct {
    int64_t untold;
    int64_t told_at; /* 0 for never */
} repeated_event;

typedef struct {
    int64_t id;
    int64_t uid;
    int64_t origin; /* ORIGIN_* */
    int64_t line;
    int64_t paused;
    int64_t due_at;  /* the next due time, without jitter */
    int64_t fire_at; /* when to look at it next; UNSET while it is paused, has a fault or waits for a run to end */
    int64_t last_due;
    int64_t missed;
    int64_t last_missed_at;
    /* Of the run that ended last. */
    int64_t last_job;
    int64_t last_state;
    int64_t last_exit_code;
    int64_t last_finished_at;
    int64_t last_run_time;
    int64_t last_success_at;
    int64_t failures; /* in a row */
    repeated_event failure_notices;
    repeated_event missed_notices;
    char fault[256]; /* why it cannot fire; empty if it can */
    char name[LONGEST_NAME + 1];
    buffer file;
    json_t *definition; /* rule, job, the uid that the job runs as, and the flags of its source */
} schedule_row;

/* A row that was loaded is freed with store_schedule_free. */
bool store_schedule_load(int64_t id, schedule_row *row);
void store_schedule_free(schedule_row *row);

/* Reads again what store_schedule_save_progress writes. */
void store_schedule_reload_progress(schedule_row *row);

/* Inserts it if its id is UNSET. The second writes only what firing changes. */
void store_schedule_save(schedule_row *row);
void store_schedule_save_progress(const schedule_row *row);
void store_schedule_remove(int64_t id);

/* With `uid` UNSET, the one of that name whoever owns it, if there is just one. */
int64_t store_schedule_named(int64_t uid, const char *name);
/* The newest of any user who has had this bare uid. */
int64_t store_schedule_named_by_uid(int64_t uid, const char *name);
int64_t store_schedule_origin(int64_t id);
bool store_schedules_have_crontab_of(int64_t uid);
void store_schedules_select(int64_t uid, id_set *out);

/* Visits the user's schedules, or all for UNSET, without `file` and `definition`. */
void store_schedules_each_progress(int64_t uid, void (*visit)(void *context, const schedule_row *row), void *context);

typedef struct {
    int64_t id;
    int64_t fire_at; /* UNBOUNDED if there is no such schedule */
    int64_t uid;
} due_schedule;

/* The schedule to look at first. `users_left_out` is NULL, or has their ids with a space on both sides of each. */
due_schedule store_schedule_first(const char *users_left_out);

/* True the first time that it is asked in this boot of the machine. */
bool store_note_boot(void);

typedef struct {
    int64_t schedule;
    int64_t due_at;
    char name[LONGEST_NAME + 1];
} firing_row;

void store_firing_add(int64_t job, const schedule_row *schedule, int64_t due_at);
bool store_firing_load(int64_t job, firing_row *firing);
void store_firing_set_ended(int64_t job, bool has_ended);

/* With `schedule` UNSET, of all schedules. */
void store_firings_unfinished(int64_t schedule, id_set *out);

/* The newest first. */
size_t store_firings_recent(int64_t schedule, int64_t *jobs, size_t limit);
/* How long the newest of those took that ran to a result, the shortest first. */
size_t store_firings_run_times(int64_t schedule, int64_t *times, size_t limit);
