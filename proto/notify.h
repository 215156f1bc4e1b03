/* Whom to tell of a job, a batch or a schedule, and of what. Use it with NOTIFY_FIELDS and the functions of field.h.
 * Pure functions. */
#pragma once

#include "proto/field.h"

#include <stddef.h>

enum { MOST_TARGETS = 8, LONGEST_TARGET = 4096, MOST_TARGETS_IN_A_REQUEST = 10000 };

typedef enum { NOTIFY_SUCCESS, NOTIFY_FAILURE, NOTIFY_RECOVERY, NOTIFY_MISSED, NOTIFY_NOTHING } notify_event;
extern const char *const NOTIFY_EVENTS[];

typedef struct {
    buffer targets;
    buffer events;
} notify_settings;

/* The rows, for any table whose record has the settings at this offset. */
// clang-format off
#define NOTIFY_FIELD_ROWS(offset)                                                                                      \
    {"notify", FIELD_LABELS, (offset) + offsetof(notify_settings, targets), 1, LONGEST_TARGET, .column = "notify",     \
     .check_label = notify_check_target, .most_labels = MOST_TARGETS, .value_name = "TARGET",                          \
     .in_cluster = CLUSTER_QUEUE,                                                                                      \
     .help = "tell mailto:ADDRESS, a URL, run:COMMAND or a notifier of the result; may be repeated"},                  \
    {"notifyOn", FIELD_LABELS, (offset) + offsetof(notify_settings, events), .choices = NOTIFY_EVENTS,                 \
     .column = "notify_on", .value_name = "EVENT,...", .in_cluster = CLUSTER_QUEUE,                                    \
     .help = "of which: success, failure, recovery or missed"}
// clang-format on
extern const field NOTIFY_FIELDS[];

typedef enum { TARGET_MAIL, TARGET_URL, TARGET_COMMAND, TARGET_NOTIFIER } target_kind;

/* `rest` may be NULL. It is set to the addresses, the URL, the command or the name. */
target_kind notify_target_kind(const char *target, const char **rest);
/* An error never repeats the target, which may hold a secret. */
bool notify_check_target(const char *target, problem *why);

/* Whether a target that names a notifier may do so. `notifiers` is an object with their names, or NULL for a user who
 * may use none. The second checks each of them. */
bool notify_check_notifier(const char *target, const json_t *notifiers, problem *why);
bool notify_check_notifiers(const buffer *targets, const json_t *notifiers, problem *why);

size_t notify_count_targets(const notify_settings *self);

/* The event under which to tell of what has happened, or NOTIFY_NOTHING. A recovery is also a success. */
notify_event notify_choose_event(const notify_settings *self, notify_event happened, bool is_for_schedule);

/* Addresses with commas between, none of which sendmail could take for an option, a file, a program or a header. */
bool notify_are_plain_addresses(const char *list);
