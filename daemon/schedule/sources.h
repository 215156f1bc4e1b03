/* Keeps the stored schedules in line with the files that they come from. Store thread, unless said otherwise. */
#pragma once

#include "daemon/schedule/scan.h"

/* The stored schedule that a row of a scan is, or UNSET; and its name from now on. */
typedef struct {
    int64_t id;
    char name[LONGEST_NAME + 1];
} schedule_identity;

/* It gets one for each row, and fills in those that have no name yet: the further reader's. */
typedef void schedule_matcher(const schedule_scan *scan, schedule_identity *identities);
void sources_set_matcher(schedule_matcher *match);

/* Main thread, at the start: scans the files, and again whenever they change. */
void sources_init(void);

/* Inside a transaction. NULL, or a scan that a later one has overtaken, only asks for a new one. */
void sources_apply(const schedule_scan *scan);

/* Any thread: a file has changed. */
void sources_note_change(void);

/* No file tells when a user or a zone is back, so the scan is repeated while one is missing. */
void sources_look_again_later(void);

/* Whether the first scan has been stored. Until then a schedule may be one that its file no longer has. */
bool sources_are_applied(void);
