#include "daemon/schedule/cron/crontab_scan.h"

#include "conf/crontab.h"
#include "conf/crontab_file.h"
#include "daemon/os/file_watch.h"
#include "daemon/os/log.h"
#include "daemon/schedule/cron/crontab_jobs.h"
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
    json_t *names; /* that are taken */
} reading;

/* From what the line does and not where it stands, so that it stays the same schedule when others come and go. */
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

static void add_table(reading *self, const char *path, const buffer *text, const char *table_user) {
    crontab table = crontab_parse(path, text->data, text->size, !table_user);
    if (table.names_unknown_zone)
        scan_note_missing_zone(self->scan, path);
    size_t index;
    const json_t *item;
    json_array_foreach (table.errors, index, item)
        scan_complain(self->scan, LOG_ERR, json_string_value(item));
    json_array_foreach (table.warnings, index, item)
        scan_complain(self->scan, LOG_WARNING, json_string_value(item));
    json_array_foreach (table.entries, index, item) {
        const char *named = table_user ? table_user : json_string_value(json_object_get(item, "user"));
        problem why;
        const account *user = scan_find_user(self->scan, path, named ? named : "?", &why);
        if (!user) {
            scan_complain_of(self->scan, path, json_integer_value(json_object_get(item, "line")), why.message);
            continue;
        }
        schedule_row *row = scan_add_row(self->scan, ORIGIN_CRONTAB, user->id, path, item);
        name_line(self, row, item);
        row->definition = crontab_job_define(item, row->name, user, self->machine_variables);
    }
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
        add_table(self, path, &text, table_user);
    if (fd >= 0)
        close(fd);
    buffer_free(&text);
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
            scan_complain_of(self->scan, path, 0, crontab_file_name_fault(name));
        else if (!is_hidden)
            scan_file(self, path, is_spool ? name : NULL);
        free(path);
        free(entries[i]);
    }
    free(entries);
}

void crontab_scan(scanning *scan, const json_t *sources) {
    reading self = {scan, json_object(), json_object()};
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
    json_decref(self.machine_variables);
    json_decref(self.names);
}
