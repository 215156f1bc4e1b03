/* A schedule's runs: making a job of it, and what follows when that ends. Store thread, inside a transaction. */
#pragma once

#include "conf/calendar/timetable.h"
#include "daemon/jobs/lifecycle.h"
#include "daemon/store/schedule_rows.h"

/* Submits the job. UNSET if the pool refused it. That may end an earlier run, and so change the stored row. The
 * caller reloads and saves its own, and then calls firing_note_new. */
int64_t firing_submit(const schedule_row *row, int64_t due_at, problem *why);
void firing_note_new(int64_t job);

/* Whether its latest run has yet to start because of a pause. One run after the resume then stands for all. */
bool firing_is_held_by_pause(const schedule_row *row);

/* Logs what a crontab's line would run without, if it fired now. */
void firing_check_options(const schedule_row *row);

job_observer firing_observe;
