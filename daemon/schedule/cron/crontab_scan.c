#include "daemon/schedule/cron/crontab_scan.h"

#include "conf/crontab.h"
#include "conf/crontab_file.h"
#include "conf/crontab_options.h"
#include "daemon/os/file_watch.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/schedule/cron/crontab_jobs.h"
#include "daemon/schedule/cron/own_table.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_NAME_PREFIX = 27 };

typedef struct {
    scanning *scan;
    json_t *machine_variables;
    const json_t *sources;
    json_t *names; /* that are taken */
    /* Of the line that is being read. */
    const char *path;
    crontab_kind kind;
    const char *table_user;
    int64_t line;
} reading;

/* For a line that has no name yet. It follows from what the line does and not where it stands. */
static void name_line(reading *self, schedule_row *row, const json_t *entry) {
    buffer identity = {0};
    buffer_format(&identity, "%s %lld", row->file.data, (long long)(uid_t)row->uid);
    text_add_json(&identity, json_object_get(entry, "cron"));
    text_add_json(&identity, json_object_get(entry, "command"));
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

static void complain_of_option(void *context, const char *cause) {
    const reading *self = context;
    char *message = memory_format("line %lld: %s", (long long)self->line, cause);
    if (self->table_user)
        scan_note_refusal(self->scan, self->table_user, message);
    scan_complain_of(self->scan, self->path, self->line, cause);
    free(message);
}

/* A system table is the owner's, whomever its lines run as. */
static crontab_rights rights_of(const reading *self, const account *user) {
    const json_t *gid = json_object_get(self->sources, "socketGid");
    crontab_rights rights = {!self->table_user || account_is_owner(user->id),
                             gid && user->gid == json_integer_value(gid), json_object_get(self->sources, "notifiers")};
    for (size_t i = 0; gid && i < user->group_count; i++)
        rights.is_member = rights.is_member || user->groups[i] == json_integer_value(gid);
    return rights;
}

static void check_name_is_free(reading *self, json_t *options, const account *user) {
    const char *name = text_at(options, "name");
    char *key = memory_format("%lld %s", (long long)user->id, name);
    bool is_taken = json_object_get(self->names, key) ||
                    (account_is_owner(user->id) && json_object_get(json_object_get(self->sources, "schedules"), name));
    problem why;
    problem_set(&why, PROBLEM_CONFLICT, "name: there is a schedule %s already; the line runs without that option",
                name);
    if (*name && is_taken) {
        complain_of_option(self, why.message);
        json_object_del(options, "name");
    }
    json_object_set_new(self->names, key, json_true());
    free(key);
}

static void add_entry(reading *self, const json_t *entry, json_t *defaults) {
    const char *named = self->kind == CRONTAB_OF_CONTAINER ? account_of_owner()->name
                        : self->table_user                 ? self->table_user
                                                           : json_string_value(json_object_get(entry, "user"));
    json_t *options = json_object_get(entry, "options");
    problem why;
    const account *user = scan_find_user(self->scan, self->path, named ? named : "?", &why);
    self->line = integer_at(entry, "line");
    if (!user) {
        scan_complain_of(self->scan, self->path, self->line, why.message);
        if (*text_at(options, "name"))
            scan_note_broken_line(self->scan, self->path, text_at(options, "name"), why.message);
        return;
    }
    if (options) {
        crontab_options_restrict(options, rights_of(self, user), complain_of_option, self);
        check_name_is_free(self, options, user);
    }
    schedule_row *row = scan_add_row(self->scan, ORIGIN_CRONTAB, user->id, self->path, entry);
    name_line(self, row, entry);
    row->definition =
        crontab_job_define(entry, user, self->kind == CRONTAB_OF_CONTAINER ? NULL : self->machine_variables, defaults);
}

static void add_table(reading *self, const char *path, const buffer *text, crontab_kind kind, const char *table_user) {
    crontab table = crontab_parse(path, text->data, text->size, kind);
    if (table.names_unknown_zone)
        scan_note_missing_zone(self->scan, path);
    size_t index;
    const json_t *item;
    json_array_foreach (table.errors, index, item)
        scan_complain(self->scan, LOG_ERR, json_string_value(item));
    json_array_foreach (table.warnings, index, item)
        scan_complain(self->scan, LOG_WARNING, json_string_value(item));
    json_array_foreach (table.bad_options, index, item)
        scan_complain(self->scan, LOG_ERR, json_string_value(item));
    const char *name;
    json_object_foreach (table.broken_lines, name, item)
        scan_note_broken_line(self->scan, path, name, json_string_value(item));
    json_t *defaults = json_pack("{sO*}", "catchUp", json_object_get(self->sources, "catchUp"));
    if (!table_user)
        json_object_update(defaults, json_object_get(self->sources, "notices"));
    if (kind == CRONTAB_OF_CONTAINER) /* the console has all of the output */
        json_object_update_new(defaults, json_pack("{sssi}", "overlap", "skip", "outputLimit", (int)MIB));
    self->kind = kind;
    self->path = path;
    self->table_user = table_user;
    json_array_foreach (table.entries, index, item)
        add_entry(self, item, defaults);
    json_decref(defaults);
    crontab_free(&table);
}

static void scan_file(reading *self, const char *path, const char *table_user) {
    problem why;
    const account *user = table_user ? scan_find_user(self->scan, path, table_user, &why) : NULL;
    if (table_user && !user) {
        scan_complain_of(self->scan, path, 0, why.message);
        return;
    }
    struct stat link;
    struct stat file;
    buffer text = {0};
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | (table_user ? O_NOFOLLOW : 0));
    bool is_open = fd >= 0 && fstat(fd, &file) == 0 && lstat(path, &link) == 0;
    const char *fault = is_open
                            ? crontab_file_fault(&link, &file, (user ? user : account_of_owner())->uid, user != NULL)
                            : scan_note_errno(self->scan);
    if (is_open && S_ISLNK(link.st_mode))
        file_watch_target(path);
    if (is_open && !fault && !buffer_read_fd(&text, fd, user ? LARGEST_SPOOL_FILE : LARGEST_CRONTAB))
        fault = errno == EFBIG ? "it is larger than 4 MiB" : scan_note_errno(self->scan);
    if (fault)
        scan_complain_of(self->scan, path, 0, fault);
    else if (text.size)
        add_table(self, path, &text, table_user ? CRONTAB_OF_USER : CRONTAB_OF_SYSTEM, table_user);
    if (fd >= 0)
        close(fd);
    buffer_free(&text);
}

/* No error, since such a file is usually what an editor or dpkg has left. */
static void warn_of_name(const reading *self, const char *path, const char *fault) {
    char *message = memory_format("%s is not read: %s", path, fault);
    scan_complain(self->scan, LOG_WARNING, message);
    free(message);
}

static void scan_folder(reading *self, const char *folder, bool is_spool) {
    file_watch_folder(folder);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, NULL, alphasort);
    const char *fault = count < 0 ? scan_note_errno(self->scan) : NULL;
    if (fault)
        scan_complain_of(self->scan, folder, 0, fault);
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        char *path = memory_format("%s/%s", folder, name);
        bool is_hidden = *name == '.' || (is_spool && strncmp(name, "tmp.", 4) == 0);
        if (!is_hidden && !is_spool && crontab_file_name_fault(name))
            warn_of_name(self, path, crontab_file_name_fault(name));
        else if (!is_hidden)
            scan_file(self, path, is_spool ? name : NULL);
        free(path);
        free(entries[i]);
    }
    free(entries);
}

void crontab_scan(scanning *scan, const json_t *sources) {
    reading self = {scan, json_object(), sources, .names = json_object()};
    const char *system_table = json_string_value(json_object_get(sources, "crontab"));
    const char *system_folder = json_string_value(json_object_get(sources, "crontabDir"));
    const char *spool = json_string_value(json_object_get(sources, "spoolDir"));
    static const char *const machine_files[] = {"/etc/environment", "/etc/default/locale", "/etc/passwd", "/etc/group"};
    for (size_t i = 0; (system_table || system_folder || spool) && i < COUNT_OF(machine_files); i++) {
        file_watch_name(machine_files[i]); /* a line's user may be added later, or join the group */
        if (i < 2)
            crontab_read_environment(machine_files[i], self.machine_variables);
    }
    if (site.crontab_path)
        add_table(&self, site.crontab_path, own_table_read(), CRONTAB_OF_CONTAINER, NULL);
    if (system_table) {
        file_watch_name(system_table);
        scan_file(&self, system_table, NULL);
    }
    if (system_folder)
        scan_folder(&self, system_folder, false);
    if (spool)
        scan_folder(&self, spool, true);
    json_decref(self.machine_variables);
    json_decref(self.names);
}
