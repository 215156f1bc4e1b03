#include "conf/config.h"

#include "conf/calendar/time_zone.h"
#include "conf/config_resources.h"
#include "conf/config_schedule.h"
#include "proto/base/environment.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/tcp_address.h"
#include "proto/base/text.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <grp.h>
#include <ini.h>
#include <limits.h>
#include <pwd.h>
#include <unistd.h>

enum { LONGEST_LINE = LONGEST_ARGUMENT + 256 };

#define AT(member) offsetof(daemon_settings, member)
const field DAEMON_FIELDS[] = {
    {"http", FIELD_TEXT, AT(http), 0, LONGEST_ADDRESS, .help = NULL},
    {"socketGroup", FIELD_TEXT, AT(socket_group), 0, 255, .help = NULL},
    {"maxConnections", FIELD_INTEGER, AT(max_connections), 8, INT32_MAX, .help = NULL},
    {"maxConnectionsPerUser", FIELD_INTEGER, AT(max_connections_per_user), 1, INT32_MAX, .may_be_unbounded = true},
    {"maxJobsPerUser", FIELD_INTEGER, AT(max_jobs_per_user), 1, INT32_MAX, .may_be_unbounded = true},
    {"maxWorkersPerUser", FIELD_INTEGER, AT(max_workers_per_user), 1, INT32_MAX, .may_be_unbounded = true},
    {"maxBytesPerUser", FIELD_SIZE, AT(max_bytes_per_user), KIB, LARGEST_SIZE, .may_be_unbounded = true},
    {"maxMemoryPerUser", FIELD_SIZE, AT(max_memory_per_user), MIB, LARGEST_SIZE, .may_be_unbounded = true},
    {"maxFiringTimePerUser", FIELD_DURATION, AT(max_firing_time_per_user), 1, SECOND_MS, .may_be_unbounded = true},
    {"pamService", FIELD_TEXT, AT(pam_service), 0, 255, .help = NULL},
    {"historyAge", FIELD_DURATION, AT(history_age), .may_be_unbounded = true},
    {"historyJobs", FIELD_INTEGER, AT(history_jobs), 0, INT32_MAX, .may_be_unbounded = true},
    {"historyBytes", FIELD_SIZE, AT(history_bytes), 0, LARGEST_SIZE, .may_be_unbounded = true},
    {"hookTimeout", FIELD_DURATION, AT(hook_timeout), 1, LONGEST_DURATION_MS, .help = NULL},
    {0},
};

static const daemon_settings DAEMON_DEFAULTS = {
    .max_connections = 8192,
    .max_connections_per_user = 512,
    .max_jobs_per_user = 100000,
    .max_workers_per_user = 1000,
    .max_bytes_per_user = UNSET,
    .max_memory_per_user = 64 * MIB,
    .max_firing_time_per_user = 100,
    .history_age = 30 * DAY_MS,
    .history_jobs = 1000000,
    .history_bytes = 10 * GIB,
    .hook_timeout = 30 * SECOND_MS,
};

typedef struct {
    buffer crontab;
    buffer crontab_folder;
    buffer spool_folder;
    buffer sendmail;
    buffer allow_file;
    buffer deny_file;
} cron_settings;

#define PATH_AT(member) FIELD_TEXT, offsetof(cron_settings, member), 1, PATH_MAX - 512, .help = NULL
static const field CRON_SETTINGS[] = {
    {"crontab", PATH_AT(crontab)},
    {"crontabDir", PATH_AT(crontab_folder)},
    {"spoolDir", PATH_AT(spool_folder)},
    {"sendmail", PATH_AT(sendmail)},
    {"allowFile", PATH_AT(allow_file)},
    {"denyFile", PATH_AT(deny_file)},
    {0},
};

typedef struct {
    config *result;
    cron_settings cron;
    bool in_cron;
    config_schedule schedule; /* the section being read, if it has a name */
    const char *rest;
    const char *end;
    int line;
    bool in_daemon;
    bool in_resources;
    config_pool *pool; /* the section being read, if it is a pool's */
    problem *why;
    bool failed;
} reading;

static config_pool *find_pool(const config *self, const char *name) {
    for (size_t i = 0; i < self->pool_count; i++)
        if (strcmp(self->pools[i].name, name) == 0)
            return &self->pools[i];
    return NULL;
}

static bool enter_pool(reading *self, const char *name) {
    config *result = self->result;
    if (!field_check_name(name, self->why))
        return FAIL_AT(self->why, "pool ");
    self->pool = find_pool(result, name);
    if (self->pool)
        return true;
    if (result->pool_count == MOST_POOLS)
        return FAIL_BAD(self->why, "there may be at most %d pools", MOST_POOLS);
    result->pools = memory_grow(result->pools, result->pool_count, sizeof *result->pools);
    self->pool = &result->pools[result->pool_count++];
    snprintf(self->pool->name, sizeof self->pool->name, "%s", name);
    self->pool->line = self->line;
    fields_init(POOL_FIELDS, &self->pool->settings);
    return true;
}

static bool leave_schedule(reading *self) {
    if (!*self->schedule.name)
        return true;
    json_t *section = config_schedule_finish(&self->schedule, self->why);
    json_object_set_new(json_object_get(self->result->sources, "schedules"), self->schedule.name, section);
    self->line = section ? self->line : self->schedule.line;
    config_schedule_free(&self->schedule);
    return section != NULL;
}

static bool enter_schedule(reading *self, const char *name) {
    if (!field_check_name(name, self->why))
        return FAIL_AT(self->why, "schedule ");
    if (json_object_get(json_object_get(self->result->sources, "schedules"), name))
        return FAIL_BAD(self->why, "there is a [schedule %s] already", name);
    config_schedule_init(&self->schedule, name, self->line);
    return true;
}

/* Sections are read here because inih reports none that is empty, and cuts long names. */
static bool enter_section(reading *self, char *header) {
    char *close = strchr(header, ']');
    const char *after = close ? close + 1 + strspn(close + 1, " \t\r") : NULL;
    if (!after || (*after && *after != '#' && *after != ';'))
        return FAIL_BAD(self->why, "a section's line must look like [daemon] or [pool NAME]");
    do
        *close-- = '\0';
    while (*close == ' ' || *close == '\t');
    char *kind = header + 1 + strspn(header + 1, " \t");
    size_t length = strcspn(kind, " \t");
    if (!leave_schedule(self))
        return false;
    self->pool = NULL;
    self->in_cron = strcasecmp(kind, "cron") == 0;
    self->in_resources = strcasecmp(kind, "resources") == 0;
    if (length == 8 && strncasecmp(kind, "schedule", 8) == 0)
        return enter_schedule(self, kind + 8 + strspn(kind + 8, " \t"));
    self->in_daemon = strcasecmp(kind, "daemon") == 0;
    if (length == 4 && strncasecmp(kind, "pool", 4) == 0)
        return enter_pool(self, kind + 4 + strspn(kind + 4, " \t"));
    return self->in_daemon || self->in_cron || self->in_resources ||
           FAIL_BAD(self->why,
                    "unknown section [%.80s]; the sections are [daemon], [resources], [pool NAME], "
                    "[schedule NAME] and [cron]",
                    kind);
}

static bool take_line(reading *self, char *line) {
    const char *newline = memchr(self->rest, '\n', (size_t)(self->end - self->rest));
    size_t length = (size_t)((newline ? newline : self->end) - self->rest);
    self->line++;
    if (length > LONGEST_LINE)
        return FAIL_BAD(self->why, "the line is longer than 128 KiB");
    if (memchr(self->rest, 0, length))
        return FAIL_BAD(self->why, "the line holds a NUL; save the file as UTF-8, not UTF-16");
    memcpy(line, self->rest, length);
    line[length] = '\0';
    self->rest += length + (newline != NULL);
    if (strcspn(line, "\r") + strspn(line + strcspn(line, "\r"), "\r \t") < length)
        return FAIL_BAD(self->why, "a carriage return stands inside the line; save the file with LF or CRLF line ends");
    char *start = line + strspn(line, " \t\r");
    if (*start == '[') {
        bool entered = enter_section(self, start);
        *line = '\0';
        return entered;
    }
    return !*start || *start == '#' || *start == ';' || strpbrk(start, "=:") ||
           FAIL_BAD(self->why, "expected KEY = VALUE, not \"%.80s\"", start);
}

static char *next_line(char *line, int size, void *context) {
    reading *self = context;
    (void)size; /* ini_max_line */
    if (self->failed || self->rest == self->end)
        return NULL;
    self->failed = !take_line(self, line);
    if (self->failed)
        problem_append(self->why, text_note_no_break_space(self->why->message));
    return self->failed ? NULL : line;
}

static bool apply_setting(reading *self, const char *key, const char *value) {
    if (*self->schedule.name)
        return config_schedule_set(&self->schedule, key, value, self->why);
    if (self->in_resources)
        return config_resources_set(&self->result->resources, key, value, self->why);
    if (!self->pool && !self->in_daemon && !self->in_cron)
        return FAIL_BAD(self->why, "\"%.80s\" stands before any section; put it under [daemon] or [pool NAME]", key);
    void *record = self->pool      ? (void *)&self->pool->settings
                   : self->in_cron ? (void *)&self->cron
                                   : (void *)&self->result->daemon;
    const field *setting = field_find_loosely(self->pool      ? POOL_FIELDS
                                              : self->in_cron ? CRON_SETTINGS
                                                              : DAEMON_FIELDS,
                                              key, "key", self->why);
    if (!setting)
        return false;
    if (field_is_set(setting, record))
        return FAIL_BAD(self->why, "%s is set twice in this section; remove one", setting->name);
    if (self->in_cron && (*value != '/' || !text_is_plain(value, strlen(value))))
        return FAIL_BAD(self->why, "%s: must be an absolute path", setting->name);
    if (self->in_daemon && setting->offset == AT(http) && *value &&
        !tcp_address_parse(value, &(tcp_address){0}, self->why))
        return FAIL_AT(self->why, "http: ");
    if (self->pool)
        self->pool->line = self->line;
    else if (self->in_daemon && setting->offset == AT(socket_group))
        self->result->socket_group_line = self->line;
    return field_parse_text(setting, record, value, self->why);
}

static const char *likely_slip(const char *value) {
    size_t length = strlen(value);
    if (strpbrk(value, "#;"))
        return "; a comment needs a line of its own";
    if (length > 1 && (*value == '"' || *value == '\'') && value[length - 1] == *value)
        return "; write the value without quotes";
    return text_note_no_break_space(value);
}

static int on_setting(void *context, const char *section, const char *key, const char *value) {
    reading *self = context;
    (void)section;
    self->failed = !apply_setting(self, key, value);
    if (self->failed)
        problem_append(self->why, *text_note_no_break_space(key) ? text_note_no_break_space(key) : likely_slip(value));
    return !self->failed;
}

/* Crontabs' lines run in a pool without a limit, unless the file says otherwise. */
static bool finish_cron(reading *self, const config *defaults) {
    for (const field *setting = CRON_SETTINGS; defaults && setting->name; setting++) {
        const json_t *value = json_object_get(defaults->sources, setting->name);
        if (value && !field_is_set(setting, &self->cron))
            field_parse(setting, &self->cron, value, self->why);
    }
    json_object_update_new(self->result->sources, fields_to_json(CRON_SETTINGS, &self->cron));
    if (!self->cron.crontab.data && !self->cron.crontab_folder.data && !self->cron.spool_folder.data)
        return true;
    if (!enter_pool(self, CRON_POOL))
        return false;
    pool_settings *settings = &self->pool->settings;
    if (settings->type == UNSET && settings->size == UNSET && settings->maximum_size == UNSET)
        settings->type = POOL_CACHED;
    return true;
}

static bool finish_pools(reading *self) {
    for (size_t i = 0; i < self->result->pool_count; i++) {
        config_pool *pool = &self->result->pools[i];
        pool_settings resolved;
        pool_settings_expand_size(&pool->settings);
        self->line = pool->line;
        if (!config_resources_check_names(&self->result->resources, pool->settings.needs.data, self->why) ||
            !pool_settings_resolve(&pool->settings, NULL, 1, &resolved, self->why))
            return FAIL_AT(self->why, "pool %s: ", pool->name);
        fields_free(POOL_FIELDS, &resolved);
    }
    return true;
}

static config *parse(const char *file_name, const char *text, size_t size, const config *defaults, problem *why) {
    static json_int_t generation;
    config *result = memory_zeroed(sizeof *result);
    fields_init(DAEMON_FIELDS, &result->daemon);
    result->socket_gid = UNSET;
    result->sources = json_pack("{s{}sI}", "schedules", "generation", ++generation);
    reading self = {.result = result, .rest = text + text_bom_length(text, size), .end = text + size, .why = why};

    ini_use_stack = ini_allow_realloc = ini_allow_multiline = ini_allow_inline_comments = false;
    ini_initial_alloc = ini_max_line = LONGEST_LINE + 3;
    int bad_line = ini_parse_stream(next_line, &self, on_setting, &self);
    if (bad_line && !self.failed) {
        self.line = bad_line;
        self.failed = !FAIL_BAD(why, "expected KEY = VALUE");
    }
    bool valid = !self.failed && leave_schedule(&self) && finish_cron(&self, defaults) && finish_pools(&self);
    config_schedule_free(&self.schedule);
    fields_free(CRON_SETTINGS, &self.cron);
    if (!valid) {
        problem_prefix(why, "%s:%d: ", file_name, self.line);
        config_free(result);
        return NULL;
    }
    fields_copy_missing(DAEMON_FIELDS, &result->daemon, defaults ? &defaults->daemon : &DAEMON_DEFAULTS);
    return result;
}

config *config_parse(const char *file_name, const char *text, size_t size, problem *why) {
    return parse(file_name, text, size, NULL, why);
}

static bool find_socket_group(config *self, const char *path, problem *why) {
    const buffer *name = &self->daemon.socket_group;
    const struct group *group = getgrnam(name->data ? name->data : "jobd");
    if (group)
        self->socket_gid = group->gr_gid;
    return group || !name->size ||
           FAIL_BAD(why, "%s:%d: socketGroup: there is no group \"%s\"", path, self->socket_group_line, name->data);
}

/* Any text is a path to the parser, so a comment or quotes have become part of it. */
static bool check_path(const char *key, const char *value, problem *why) {
    return !value || !*likely_slip(value) || access(value, F_OK) == 0 ||
           FAIL_BAD(why, "%s: there is no %s%s", key, value, likely_slip(value));
}

bool config_check_on_machine(const config *self, const char *path, problem *why) {
    for (const config_pool *pool = self->pools; pool < self->pools + self->pool_count; pool++)
        if (!check_path("interpreter", pool->settings.interpreter.data, why))
            return FAIL_AT(why, "%s:%d: pool %s: ", path, pool->line, pool->name);
    const char *name;
    const json_t *section;
    json_object_foreach (json_object_get(self->sources, "schedules"), name, section) {
        const json_t *job = json_object_get(section, "job");
        const char *user = json_string_value(json_object_get(job, "user"));
        const char *zone = text_at(json_object_get(section, "rule"), "tz");
        if (!(!user || getpwnam(user) || FAIL_BAD(why, "there is no user \"%s\"", user)) ||
            (*zone && !time_zone_check(zone, why)) || !check_path("cwd", text_at(job, "cwd"), why) ||
            !check_path("interpreter", text_at(job, "interpreter"), why))
            return FAIL_AT(why, "%s:%d: schedule %s: ", path, (int)integer_at(section, "line"), name);
    }
    return true;
}

static config *read_file(const char *path, bool required, const config *defaults, problem *why) {
    buffer text = {0};
    config *result = NULL;
    if (!path || buffer_read_file(&text, path, LARGEST_CONFIG) || (!required && (errno == ENOENT || errno == ENOTDIR)))
        result = parse(path, text.data ? text.data : "", text.size, defaults, why);
    else if (errno == EFBIG)
        problem_set(why, PROBLEM_TOO_LARGE, "%s: a config file may hold at most 4 MiB", path);
    else
        problem_set(why, PROBLEM_BAD_REQUEST, "%s: cannot read it: %m", path);
    buffer_free(&text);
    return result;
}

static config *read_defaults(const char *folder, problem *why) {
    glob_t files = {0};
    char *pattern = memory_format("%s/*.conf", folder ? folder : "");
    if (folder)
        glob(pattern, 0, NULL, &files);
    config *all = read_file(NULL, false, NULL, why);
    for (size_t i = 0; all && i < files.gl_pathc; i++) {
        config *earlier = all;
        all = read_file(files.gl_pathv[i], false, earlier, why);
        config_free(earlier);
    }
    free(pattern);
    globfree(&files);
    return all;
}

config *config_load(const char *path, bool required, const char *defaults_folder, problem *why) {
    config *defaults = read_defaults(defaults_folder, why);
    config *result = defaults ? read_file(path, required, defaults, why) : NULL;
    config_free(defaults);
    if (result && !find_socket_group(result, path, why)) {
        config_free(result);
        return NULL;
    }
    return result;
}

const pool_settings *config_find_pool(const config *self, const char *name) {
    const config_pool *pool = find_pool(self, name);
    return pool ? &pool->settings : NULL;
}

void config_free(config *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->pool_count; i++)
        fields_free(POOL_FIELDS, &self->pools[i].settings);
    fields_free(DAEMON_FIELDS, &self->daemon);
    buffer_free(&self->resources);
    json_decref(self->sources);
    free(self->pools);
    free(self);
}
