/* A schedule's runs: making a job of it, and what follows when that ends. Store thread, inside a transaction. */
#pragma once

#include "conf/calendar/timetable.h"
#include "daemon/store/schedule_rows.h"

/* Submits the job. UNSET if the pool refused it. The caller saves the row, and then calls firing_note_new. */
int64_t firing_submit(const schedule_row *row, int64_t due_at, problem *why);
void firing_note_new(int64_t job);

/* Whether its latest run has yet to start because of a pause. One run after the resume then stands for all. */
bool firing_is_held_by_pause(const schedule_row *row);

/* A scheduled job has ended, or has been retried. */
void firing_note_change(const job_row *job);
