#include "daemon/schedule/scan.h"

#include "conf/calendar/time_zone.h"
#include "conf/crontab.h"
#include "conf/crontab_file.h"
#include "daemon/os/file_watch.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/schedule/cron/crontab_jobs.h"
#include "daemon/schedule/schedules.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#define ANY_ZONE "/" /* in the place of a user's name, which has no slash */

enum { LONGEST_NAME_PREFIX = 27 };

typedef struct {
    schedule_scan *result;
    json_t *machine_variables;
    json_t *names;      /* that are taken */
    json_t *complaints; /* as keys */
    account user;       /* the last that was looked up */
    json_t *statuses;   /* of the names that were not found, since a directory that is down may be slow to say so */
    bool is_incomplete;
} scanning;

static json_t *earlier_complaints;

static void complain(scanning *self, int priority, const char *message) {
    if (!json_object_get(earlier_complaints, message) && !json_object_get(self->complaints, message))
        log_message(priority, "%s", message);
    json_object_set_new_nocheck(self->complaints, message, json_true());
}

static void complain_of(scanning *self, const char *path, int64_t line, const char *cause) {
    char *message = line ? memory_format("%s:%lld: %s", path, (long long)line, cause)
                         : memory_format("%s is not read: %s", path, cause);
    complain(self, LOG_ERR, message);
    free(message);
}

/* Sorts out a failure of the system from a fact about the file. */
static const char *note_errno(scanning *self) {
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

static const account *find_user(scanning *self, const char *path, const char *name, problem *why) {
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

static schedule_row *add_row(scanning *self, int64_t origin, int64_t uid, const char *path, const json_t *entry) {
    schedule_scan *result = self->result;
    result->rows = memory_grow(result->rows, result->count, sizeof *result->rows);
    schedule_row *row = &result->rows[result->count++];
    *row = (schedule_row){.uid = uid, .origin = origin, .line = json_integer_value(json_object_get(entry, "line"))};
    buffer_add_text(&row->file, path);
    return row;
}

/* From what the line does and not where it stands, so that it stays the same schedule when others come and go. */
static void name_line(scanning *self, schedule_row *row, const json_t *entry) {
    buffer identity = {0};
    buffer_format(&identity, "%s %lld", row->file.data, (long long)row->uid);
    frame_add_value(&identity, json_object_get(entry, "cron"));
    frame_add_value(&identity, json_object_get(entry, "command"));
    json_int_t twins = json_integer_value(json_object_get(self->names, identity.data));
    json_object_set_new_nocheck(self->names, identity.data, json_integer(twins + 1));
    buffer_format(&identity, " %lld", (long long)twins);
    const char *base = strrchr(row->file.data, '/') + 1;
    /* A longer name is cut to the remainder, since a schedule's name must stay what it has been. */
    int length = (int)strspn(base, CRONTAB_NAME_LETTERS) % (LONGEST_NAME_PREFIX + 1);
    snprintf(row->name, sizeof row->name, "%.*s-%012llx",
             isalnum((unsigned char)*base) ? (length ? length : LONGEST_NAME_PREFIX) : 4,
             isalnum((unsigned char)*base) ? base : "cron",
             (unsigned long long)text_hash(identity.data, identity.size) >> 16);
    buffer_free(&identity);
}

static void add_table(scanning *self, const char *path, const buffer *text, const char *table_user) {
    crontab table = crontab_parse(path, text->data, text->size, !table_user);
    if (table.names_unknown_zone)
        note_missing(self, path, ANY_ZONE, "");
    size_t index;
    const json_t *item;
    json_array_foreach (table.errors, index, item)
        complain(self, LOG_ERR, json_string_value(item));
    json_array_foreach (table.warnings, index, item)
        complain(self, LOG_WARNING, json_string_value(item));
    json_array_foreach (table.entries, index, item) {
        const char *named = table_user ? table_user : json_string_value(json_object_get(item, "user"));
        problem why;
        const account *user = find_user(self, path, named ? named : "?", &why);
        if (!user) {
            complain_of(self, path, json_integer_value(json_object_get(item, "line")), why.message);
            continue;
        }
        schedule_row *row = add_row(self, ORIGIN_CRONTAB, user->uid, path, item);
        name_line(self, row, item);
        row->definition = crontab_job_define(item, row->name, user, self->machine_variables);
    }
    crontab_free(&table);
}

static void scan_file(scanning *self, const char *path, const char *table_user) {
    problem why;
    const account *user = table_user ? find_user(self, path, table_user, &why) : NULL;
    if (table_user && !user) {
        complain_of(self, path, 0, why.message);
        return;
    }
    struct stat link;
    struct stat file;
    buffer text = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (table_user ? O_NOFOLLOW : 0));
    bool is_open = fd >= 0 && fstat(fd, &file) == 0 && lstat(path, &link) == 0;
    const char *fault = is_open
                            ? crontab_file_fault(&link, &file, (user ? user : account_of_owner())->uid, user != NULL)
                            : note_errno(self);
    if (is_open && S_ISLNK(link.st_mode))
        file_watch_target(path);
    if (is_open && !fault && !buffer_read_fd(&text, fd, user ? LARGEST_SPOOL_FILE : LARGEST_CRONTAB))
        fault = errno == EFBIG ? "it is larger than 4 MiB" : note_errno(self);
    if (fault)
        complain_of(self, path, 0, fault);
    else if (text.size)
        add_table(self, path, &text, table_user);
    if (fd >= 0)
        close(fd);
    buffer_free(&text);
}

static void scan_folder(scanning *self, const char *folder, bool is_spool) {
    file_watch_folder(folder);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    const char *fault = count < 0 ? note_errno(self) : NULL;
    if (fault)
        complain_of(self, folder, 0, fault);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = memory_format("%s/%s", folder, name);
        bool is_hidden = *name == '.' || (is_spool && strncmp(name, "tmp.", 4) == 0);
        if (!is_hidden && !is_spool && crontab_file_name_fault(name))
            complain_of(self, path, 0, crontab_file_name_fault(name));
        else if (!is_hidden)
            scan_file(self, path, is_spool ? name : NULL);
        free(path);
        free(entries[i]);
    }
    free(entries);
}

static void add_sections(scanning *self, json_t *sections) {
    const char *name;
    json_t *section;
    json_object_foreach (sections, name, section) {
        json_t *job = json_object_get(section, "job");
        int64_t line = json_integer_value(json_object_get(section, "line"));
        const char *warning = json_string_value(json_object_get(section, "warning"));
        problem why;
        const account *user = find_user(self, site.config_path, json_string_value(json_object_get(job, "user")), &why);
        const char *zone = text_at(json_object_get(section, "rule"), "tz");
        if (user && *zone && !time_zone_check(zone, &why)) {
            note_missing(self, site.config_path, ANY_ZONE, "");
            user = NULL;
        }
        if (warning || !user)
            complain_of(self, site.config_path, line, user ? warning : why.message);
        if (!user)
            continue;
        job = json_copy(job);
        json_object_set_new(job, "user", text_to_json(user->name, strlen(user->name)));
        schedule_row *row = add_row(self, ORIGIN_CONFIG, account_of_owner()->uid, site.config_path, section);
        snprintf(row->name, sizeof row->name, "%s", name);
        row->definition =
            schedules_define(row->uid, name, json_incref(json_object_get(section, "rule")), job, user->uid);
    }
}

schedule_scan *scan_sources(const json_t *sources) {
    static int64_t serial;
    scanning self = {memory_zeroed(sizeof *self.result), json_object(), json_object(), json_object(),
                     .statuses = json_object()};
    self.result->missing = json_object();
    self.result->serial = (json_integer_value(json_object_get(sources, "generation")) << 32) + ++serial;
    add_sections(&self, json_object_get(sources, "schedules"));
    const char *system_table = json_string_value(json_object_get(sources, "crontab"));
    const char *system_folder = json_string_value(json_object_get(sources, "crontabDir"));
    const char *spool = json_string_value(json_object_get(sources, "spoolDir"));
    static const char *const machine_files[] = {"/etc/environment", "/etc/default/locale", "/etc/passwd"};
    for (size_t i = 0; (system_table || system_folder || spool) && i < COUNT_OF(machine_files); i++) {
        file_watch_name(machine_files[i]); /* a line's user may be added later */
        if (i < 2)
            crontab_read_environment(machine_files[i], self.machine_variables);
    }
    if (system_table) {
        file_watch_name(system_table);
        scan_file(&self, system_table, NULL);
    }
    if (system_folder)
        scan_folder(&self, system_folder, false);
    if (spool)
        scan_folder(&self, spool, true);
    json_decref(earlier_complaints);
    earlier_complaints = self.complaints;
    json_decref(self.machine_variables);
    json_decref(self.names);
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
    const char *cause = find_missing(self, row, text_at(json_object_get(row->definition, "job"), "user"));
    const char *zone = text_at(json_object_get(row->definition, "rule"), "tz");
    if (cause)
        problem_set(why, PROBLEM_NOT_FOUND, "%s", cause);
    return cause || (*zone && find_missing(self, row, ANY_ZONE) && !time_zone_is_installed(zone, why));
}
