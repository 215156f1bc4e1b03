/* Reads the schedules that come from files: the config's sections, and whatever a further reader adds. It blocks, and
 * is for the config thread, or the main thread at the start. What is wrong with a file is logged once. */
#pragma once

#include "daemon/os/accounts.h"
#include "daemon/store/schedule_rows.h"

typedef struct {
    int64_t serial; /* higher for a later config, and within one for a later scan */
    schedule_row *rows;
    size_t count;
    json_t *missing;       /* the users and zones that were not found, and the named lines that have an error */
    json_t *refusals;      /* by user: the first option in their own table that they may not have */
    size_t further_errors; /* those that the further reader has complained of */
} schedule_scan;

/* A scan in progress. `sources` is the config's. */
typedef struct scanning scanning;
typedef void scan_reader(scanning *self, const json_t *sources);

/* Main thread, before the first scan. */
void scan_init(scan_reader *further_reader);

/* NULL if the files cannot be read just now. */
schedule_scan *scan_sources(const json_t *sources);
void scan_free(schedule_scan *self);

/* Whether the scan lacks this stored schedule only because its user or its zone was not found, or its line has an
 * error. */
bool scan_has_passed_over(const schedule_scan *self, const schedule_row *row, problem *why);

/* The rest is for a reader. */

/* `entry` has the line. The caller gives the row its name and definition. */
schedule_row *scan_add_row(scanning *self, int64_t origin, int64_t uid, const char *path, const json_t *entry);

/* Whom a job may run as; the daemon's owner for NULL. The result lasts until the next call. */
const account *scan_find_user(scanning *self, const char *path, const char *name, problem *why);
void scan_note_missing_zone(scanning *self, const char *path);
void scan_note_broken_line(scanning *self, const char *path, const char *name, const char *cause);
void scan_note_refusal(scanning *self, const char *user, const char *message);

/* The second is about a line, or with 0 about the whole file. */
void scan_complain(scanning *self, int priority, const char *message);
void scan_complain_of(scanning *self, const char *path, int64_t line, const char *cause);

/* The fault of a file that errno stands for; NULL if it is only missing. A failure of the system spoils the scan. */
const char *scan_note_errno(scanning *self);
