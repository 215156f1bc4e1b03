#include "daemon/schedule/scan.h"

#include "conf/calendar/time_zone.h"
#include "daemon/os/active_config.h"
#include "daemon/os/log.h"
#include "daemon/schedule/schedules.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <errno.h>

/* In the place of a user's name, which has no slash. The second is followed by a line's name. */
#define ANY_ZONE "/"
#define NAMED_LINE "/%s"

struct scanning {
    schedule_scan *result;
    json_t *complaints; /* as keys */
    account user;       /* the last that was looked up */
    json_t *statuses;   /* of the names that were not found, since a directory that is down may be slow to say so */
    bool is_incomplete;
};

static json_t *earlier_complaints;
static scan_reader *read_further;

void scan_init(scan_reader *further_reader) {
    read_further = further_reader;
}

void scan_complain(scanning *self, int priority, const char *message) {
    if (!json_object_get(earlier_complaints, message) && !json_object_get(self->complaints, message))
        log_message(priority, "%s", message);
    self->result->further_errors += priority <= LOG_ERR;
    json_object_set_new_nocheck(self->complaints, message, json_true());
}

void scan_complain_of(scanning *self, const char *path, int64_t line, const char *cause) {
    char *message = line ? memory_format("%s:%lld: %s", path, (long long)line, cause)
                         : memory_format("%s is not read: %s", path, cause);
    scan_complain(self, LOG_ERR, message);
    free(message);
}

const char *scan_note_errno(scanning *self) {
    self->is_incomplete = self->is_incomplete || errno == EMFILE || errno == ENFILE || errno == ENOMEM;
    return errno == ENOENT ? NULL : strerrordesc_np(errno);
}

static char *key_of_user(const char *path, const char *name) {
    return memory_format("%s\n%s", path, name);
}

static void note_missing(scanning *self, const char *path, const char *user, const char *cause) {
    char *key = key_of_user(path, user);
    json_object_set_new_nocheck(self->result->missing, key, json_string_nocheck(cause));
    free(key);
}

void scan_note_missing_zone(scanning *self, const char *path) {
    note_missing(self, path, ANY_ZONE, "");
}

void scan_note_broken_line(scanning *self, const char *path, const char *name, const char *cause) {
    char *line = memory_format(NAMED_LINE, name);
    note_missing(self, path, line, cause);
    free(line);
}

void scan_note_refusal(scanning *self, const char *user, const char *message) {
    if (!json_object_get(self->result->refusals, user))
        json_object_set_new_nocheck(self->result->refusals, user, text_to_json_escaped(message));
}

static account_status look_up(scanning *self, const char *name) {
    const json_t *earlier = json_object_get(self->statuses, name);
    if (earlier)
        return json_integer_value(earlier) == ACCOUNT_UNKNOWN ? ACCOUNT_UNKNOWN : ACCOUNT_TRY_LATER;
    if (self->user.name && strcmp(self->user.name, name) == 0)
        return ACCOUNT_FOUND;
    account_free(&self->user);
    account_status status = account_find_named(name, &self->user);
    if (status != ACCOUNT_FOUND)
        json_object_set_new_nocheck(self->statuses, name, json_integer(status));
    return status;
}

const account *scan_find_user(scanning *self, const char *path, const char *name, problem *why) {
    const account *owner = account_of_owner();
    if (!name || strcmp(name, owner->name) == 0)
        return owner;
    account_status status = look_up(self, name);
    problem_set(why, PROBLEM_NOT_FOUND,
                status == ACCOUNT_FOUND     ? "only root's daemon can run jobs as %.80s"
                : status == ACCOUNT_UNKNOWN ? "there is no user %.80s"
                                            : "the user %.80s cannot be looked up just now",
                name);
    if (status != ACCOUNT_FOUND && !strchr(name, '/'))
        note_missing(self, path, name, why->message);
    return status == ACCOUNT_FOUND && owner->uid == 0 ? &self->user : NULL;
}

schedule_row *scan_add_row(scanning *self, int64_t origin, int64_t uid, const char *path, const json_t *entry) {
    schedule_scan *result = self->result;
    result->rows = memory_grow(result->rows, result->count, sizeof *result->rows);
    schedule_row *row = &result->rows[result->count++];
    *row = (schedule_row){.uid = uid, .origin = origin, .line = json_integer_value(json_object_get(entry, "line"))};
    buffer_add_text(&row->file, path);
    return row;
}

static void add_section(scanning *self, const char *path, const char *name, const json_t *section, json_t *notices) {
    json_t *job = json_object_get(section, "job");
    const char *warning = json_string_value(json_object_get(section, "warning"));
    problem why;
    const account *user = scan_find_user(self, path, json_string_value(json_object_get(job, "user")), &why);
    const char *zone = text_at(json_object_get(section, "rule"), "tz");
    if (user && *zone && !time_zone_check(zone, &why)) {
        scan_note_missing_zone(self, path);
        user = NULL;
    }
    if (warning || !user)
        scan_complain_of(self, path, integer_at(section, "line"), user ? warning : why.message);
    if (!user)
        return;
    job = json_copy(job);
    json_object_set_new(job, "user", text_to_json(user->name, strlen(user->name)));
    json_object_update_missing(job, notices);
    schedule_row *row = scan_add_row(self, ORIGIN_CONFIG, account_of_owner()->uid, path, section);
    snprintf(row->name, sizeof row->name, "%s", name);
    row->definition = schedules_define(json_incref(json_object_get(section, "rule")), job, user->id);
}

schedule_scan *scan_sources(const json_t *sources) {
    static int64_t serial;
    scanning self = {memory_zeroed(sizeof *self.result), json_object(), .statuses = json_object()};
    self.result->missing = json_object();
    self.result->refusals = json_object();
    self.result->serial = (json_integer_value(json_object_get(sources, "generation")) << 32) + ++serial;
    const char *name;
    const json_t *section;
    json_object_foreach (json_object_get(sources, "schedules"), name, section) {
        buffer path = {0};
        buffer_add_text(&path, active_config_source.path);
        text_from_json(json_object_get(section, "part"), &path);
        add_section(&self, path.data, name, section, json_object_get(sources, "notices"));
        buffer_free(&path);
    }
    self.result->further_errors = 0;
    read_further(&self, sources);
    json_decref(earlier_complaints);
    earlier_complaints = self.complaints;
    json_decref(self.statuses);
    account_free(&self.user);
    if (!self.is_incomplete)
        return self.result;
    scan_free(self.result);
    return NULL;
}

void scan_free(schedule_scan *self) {
    for (size_t i = 0; self && i < self->count; i++)
        store_schedule_free(&self->rows[i]);
    if (self) {
        free(self->rows);
        json_decref(self->missing);
        json_decref(self->refusals);
    }
    free(self);
}

static const char *find_missing(const schedule_scan *self, const schedule_row *row, const char *user) {
    char *key = key_of_user(row->file.data, user);
    const char *cause = json_string_value(json_object_get(self->missing, key));
    free(key);
    return cause;
}

bool scan_has_passed_over(const schedule_scan *self, const schedule_row *row, problem *why) {
    char *line = memory_format(NAMED_LINE, row->name);
    const char *cause = find_missing(self, row, line);
    free(line);
    cause = cause ? cause : find_missing(self, row, text_at(json_object_get(row->definition, "job"), "user"));
    const char *zone = text_at(json_object_get(row->definition, "rule"), "tz");
    if (cause)
        problem_set(why, PROBLEM_NOT_FOUND, "%s", cause);
    return cause || (*zone && find_missing(self, row, ANY_ZONE) && !time_zone_is_installed(zone, why));
}
