/* cron check: what the reader of crontabs finds, and what this machine adds: its users, its files and its shells. */
#include "client/screen/table.h"
#include "client/subprocess.h"
#include "client/verbs.h"
#include "conf/crontab_file.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

enum { GETENT_FOUND_NOT_ALL = 2, LONGEST_USER = 255 };

typedef struct {
    const char *path;
    const char *name;
    bool is_system;
    bool is_in_folder; /* of system tables */
    bool is_in_spool;
    crontab parsed;
    json_t *uids; /* by name, of the users that it may name; NULL if they cannot be looked up */
} checked_table;

static bool can_run(const char *program, const json_t *entry) {
    if (strchr(program, '/'))
        return access(program, X_OK) == 0;
    const char *path = text_at(json_object_get(entry, "env"), "PATH");
    path = *path ? path : "/usr/bin:/bin";
    bool found = false;
    for (const char *folder = path; !found && folder; folder = (folder = strchr(folder, ':')) ? folder + 1 : NULL) {
        char *candidate = memory_format("%.*s/%s", (int)strcspn(folder, ":"), folder, program);
        found = access(candidate, X_OK) == 0;
        free(candidate);
    }
    return found;
}

/* A system line's user. In a user's table, a first word that is no program, and so may be a user by mistake. */
static char *user_of(const checked_table *self, const json_t *entry) {
    const char *text = text_at(entry, self->is_system ? "user" : "command");
    char *word = memory_format("%.*s", (int)strcspn(text, " \t"), text);
    if (strlen(word) > LONGEST_USER || strchr(word, '/') ||
        (!self->is_system && (!text[strlen(word)] || can_run(word, entry))))
        *word = '\0';
    return word;
}

/* Through getent, since a program that is linked statically cannot load the system's ways to find users. */
static void look_up_users(checked_table *self) {
    json_t *names = json_object();
    for (size_t i = 0; i < json_array_size(self->parsed.entries); i++) {
        char *user = user_of(self, json_array_get(self->parsed.entries, i));
        json_object_set_new(names, user, json_true());
        free(user);
    }
    json_object_set_new(names, self->is_in_spool ? self->name : "root", json_true());
    buffer words = {0};
    buffer_add(&words, "getent\0passwd\0--", sizeof "getent\0passwd\0--");
    for (void *at = json_object_iter(names); at; at = json_object_iter_next(names, at))
        buffer_add_word(&words, json_object_iter_key(at));
    buffer lines = {0};
    int status = subprocess_run(&words, &lines);
    self->uids = status == 0 || status == GETENT_FOUND_NOT_ALL ? json_object() : NULL;
    for (char *rest = lines.data, *line; self->uids && (line = strsep(&rest, "\n"));) {
        const char *name = strsep(&line, ":");
        const char *uid = strsep(&line, ":") ? strsep(&line, ":") : NULL;
        for (int i = 0; uid && i < 2; i++)
            json_object_set_new(self->uids, i ? uid : name, json_integer(strtoll(uid, NULL, 10)));
    }
    buffer_free(&lines);
    buffer_free(&words);
    json_decref(names);
}

static void check_entry(const checked_table *self, const json_t *entry) {
    char *user = user_of(self, entry);
    bool exists = json_object_get(self->uids, user) != NULL;
    const char *shell = text_at(json_object_get(entry, "env"), "SHELL");
    int64_t line = integer_at(entry, "line");
    if (self->is_system && *user && self->uids && !exists)
        say("warning: %s:%" PRId64 ": there is no user %s, so this line will not run; a user must stand between the "
            "time and the command",
            self->path, line, user);
    else if (!self->is_system && exists)
        say("warning: %s:%" PRId64 ": %s is a user, but a user's table has no column for one; for a system table, "
            "give --system",
            self->path, line, user);
    else if (*shell && !can_run(shell, entry))
        say("warning: %s:%" PRId64 ": its SHELL, %s, cannot be run: %m", self->path, line, shell);
    free(user);
}

static const char *find_file_fault(const checked_table *self) {
    struct stat link;
    struct stat file;
    if (!(self->is_system || self->is_in_spool) || strcmp(self->path, "-") == 0 || lstat(self->path, &link) < 0 ||
        stat(self->path, &file) < 0 || S_ISFIFO(file.st_mode))
        return NULL;
    if (self->is_in_folder && crontab_file_name_fault(self->name))
        return crontab_file_name_fault(self->name);
    if (self->is_in_spool && self->uids && !json_object_get(self->uids, self->name))
        return "there is no user of its name";
    uid_t owner = self->is_in_spool ? (uid_t)integer_at(self->uids, self->name) : geteuid();
    return crontab_file_fault(&link, &file, owner, self->is_in_spool);
}

/* Where a table lies says what it is, so that one command can check them all. */
static checked_table place_table(const char *path, bool is_said_to_be_system) {
    char *whole = paths_absolute(path);
    const char *known = whole ? whole : path;
    checked_table self = {.path = path, .name = basename(path)};
    self.is_in_folder = strstr(known, "/cron.d/") != NULL;
    self.is_in_spool = strstr(known, "/spool/cron/") != NULL;
    self.is_system =
        !self.is_in_spool && (is_said_to_be_system || self.is_in_folder || strcmp(known, "/etc/crontab") == 0);
    free(whole);
    return self;
}

static bool is_folder(const char *path) {
    struct stat file;
    return stat(path, &file) == 0 && S_ISDIR(file.st_mode);
}

static bool names_files(const invocation *command) {
    return command->word_count > 1 || is_folder(command->words[0]);
}

/* Adds its jobs to `entries`. False if it has an error. */
static bool check_table(const invocation *command, const char *path, json_t *entries) {
    checked_table self = place_table(path, option_is_on(command, "system"));
    buffer text = {0};
    bool was_read = cron_read_table(path, &text);
    self.parsed =
        crontab_parse(path, text.data, was_read ? text.size : 0, self.is_system ? CRONTAB_OF_SYSTEM : CRONTAB_OF_USER);
    bool is_valid = !cron_report_faults(&self.parsed) && was_read && !json_array_size(self.parsed.bad_options);
    look_up_users(&self);
    const char *fault = was_read ? find_file_fault(&self) : NULL;
    if (fault)
        say("warning: %s will not be read: %s", path, fault);
    size_t index;
    json_t *entry;
    json_array_foreach (self.parsed.entries, index, entry) {
        check_entry(&self, entry);
        if (names_files(command))
            json_object_set_new(entry, "file", text_to_json(path, strlen(path)));
        json_array_append(entries, entry);
    }
    json_decref(self.uids);
    crontab_free(&self.parsed);
    buffer_free(&text);
    return is_valid;
}

static bool check_folder(const invocation *command, const char *folder, json_t *entries) {
    struct dirent **files = NULL;
    int count = scandir(folder, &files, NULL, alphasort);
    bool are_valid = count >= 0;
    if (!are_valid)
        say("cannot read %s: %m", folder);
    for (int i = 0; i < count; i++) {
        char *path = memory_format("%s/%s", folder, files[i]->d_name);
        are_valid = (*files[i]->d_name == '.' || check_table(command, path, entries)) && are_valid;
        free(path);
        free(files[i]);
    }
    free(files);
    return are_valid;
}

static void print_entries(const json_t *entries, bool with_files) {
    static const table_column columns[] = {{"FILE", false, 0},
                                           {"LINE", true, 0},
                                           {"WHEN", false, 0},
                                           {"USER", false, 0},
                                           {"NAME", false, 0},
                                           {"COMMAND", false, 0},
                                           {0}};
    static const char *const keys[] = {"file", "line", "cron", "user", "name", "command"};
    table rows = {.columns = columns + !with_files};
    size_t index;
    const json_t *entry;
    json_array_foreach (entries, index, entry) {
        for (size_t key = !with_files; key < COUNT_OF(keys); key++) {
            const json_t *option = json_object_get(json_object_get(entry, "options"), keys[key]);
            describe_value(table_add(&rows, PLAIN), option ? option : json_object_get(entry, keys[key]));
        }
    }
    table_print(&rows);
}

int verb_cron_check(const invocation *command) {
    require_words(command, 1, SIZE_MAX);
    json_t *entries = json_array();
    bool are_valid = true;
    for (size_t i = 0; i < command->word_count; i++)
        are_valid = (is_folder(command->words[i]) ? check_folder : check_table)(command, command->words[i], entries) &&
                    are_valid;
    if (option_is_on(command, "json"))
        print_json(entries);
    else if (json_array_size(entries))
        print_entries(entries, names_files(command));
    json_decref(entries);
    return !are_valid;
}
