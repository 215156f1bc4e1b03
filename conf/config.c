#include "conf/config.h"

#include "conf/config_lines.h"
#include "conf/config_resources.h"
#include "conf/config_schedule.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/tcp_address.h"
#include "proto/base/text.h"

#include <limits.h>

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
    NOTIFY_FIELD_ROWS(AT(notify)),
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
    int64_t catches_up;
} cron_settings;

#define PATH_AT(member) FIELD_TEXT, offsetof(cron_settings, member), 1, PATH_MAX - 512, .help = NULL
static const field CRON_SETTINGS[] = {
    {"crontab", PATH_AT(crontab)},
    {"crontabDir", PATH_AT(crontab_folder)},
    {"spoolDir", PATH_AT(spool_folder)},
    {"sendmail", PATH_AT(sendmail)},
    {"allowFile", PATH_AT(allow_file)},
    {"denyFile", PATH_AT(deny_file)},
    {"catchUp", FIELD_BOOLEAN, offsetof(cron_settings, catches_up), .help = NULL},
    {0},
};

typedef enum { IN_NOTHING, IN_DAEMON, IN_RESOURCES, IN_CRON, IN_POOL, IN_SCHEDULE, IN_NOTIFIER } section_kind;

struct config_reader {
    config *result;
    cron_settings cron;
    bool expects_crontab;
    json_t *notifier_places; /* by the name of each notifier that has a section, or that a setting names */
    /* Of the file that is being read. */
    const char *path;
    const char *part;
    config_lines lines;
    json_t *seen; /* its settings, as keys */
    section_kind section;
    char name[LONGEST_NAME + 1];
    config_schedule schedule;
    problem *why;
};

static config_pool *find_pool(const config *self, const char *name) {
    for (size_t i = 0; i < self->pool_count; i++)
        if (strcmp(self->pools[i].name, name) == 0)
            return &self->pools[i];
    return NULL;
}

static json_t *source(const config_reader *self, const char *name) {
    return json_object_get(self->result->sources, name);
}

static json_t *place_of(const config_reader *self, int line) {
    char *text = memory_format("%s:%d", self->path, line);
    json_t *place = text_to_json_escaped(text);
    free(text);
    return place;
}

static void note_place(const config_reader *self, buffer *place) {
    buffer_truncate(place, 0);
    buffer_format(place, "%s:%d", self->path, self->lines.number);
}

static config_pool *find_or_add_pool(config_reader *self, const char *name) {
    config *result = self->result;
    if (!find_pool(result, name) && result->pool_count < MOST_POOLS) {
        result->pools = memory_grow(result->pools, result->pool_count, sizeof *result->pools);
        config_pool *added = &result->pools[result->pool_count++];
        *added = (config_pool){.name = ""};
        snprintf(added->name, sizeof added->name, "%s", name);
        note_place(self, &added->place);
        fields_init(POOL_FIELDS, &added->settings);
    }
    problem_set(self->why, PROBLEM_BAD_REQUEST, "there may be at most %d pools", MOST_POOLS);
    return find_pool(result, name);
}

static bool leave_section(config_reader *self) {
    bool was_in_schedule = self->section == IN_SCHEDULE;
    self->section = IN_NOTHING;
    if (!was_in_schedule)
        return true;
    json_t *section = config_schedule_finish(&self->schedule, self->why);
    json_object_set_new(section, "place", place_of(self, self->schedule.line));
    json_object_set_new(section, "part", text_to_json(self->part, strlen(self->part)));
    json_object_set_new(source(self, "schedules"), self->name, section);
    self->lines.number = section ? self->lines.number : self->schedule.line;
    config_schedule_free(&self->schedule);
    return section != NULL;
}

static bool enter_named_section(config_reader *self, section_kind kind, const char *name) {
    const json_t *earlier = kind == IN_SCHEDULE ? json_object_get(source(self, "schedules"), name) : NULL;
    if (earlier)
        return FAIL_BAD(self->why, "there is a [schedule %s] already, at %s", name, text_at(earlier, "place"));
    snprintf(self->name, sizeof self->name, "%s", name);
    self->section = kind;
    if (kind == IN_SCHEDULE)
        config_schedule_init(&self->schedule, name, self->lines.number);
    if (kind == IN_NOTIFIER)
        json_object_set_new(self->notifier_places, name, place_of(self, self->lines.number));
    return kind != IN_POOL || find_or_add_pool(self, name);
}

static bool enter_section(config_reader *self, const char *word, const char *name) {
    static const char *const words[] = {"", "daemon", "resources", "cron", "pool", "schedule", "notifier"};
    if (!leave_section(self))
        return false;
    *self->name = '\0';
    for (section_kind kind = IN_DAEMON; kind < COUNT_OF(words); kind++) {
        if (strcasecmp(word, words[kind]) != 0)
            continue;
        if (kind >= IN_POOL)
            return field_check_name(name, self->why) ? enter_named_section(self, kind, name)
                                                     : FAIL_AT(self->why, "%s ", words[kind]);
        self->section = *name ? IN_NOTHING : kind;
    }
    return self->section != IN_NOTHING ||
           FAIL_BAD(self->why,
                    "unknown section [%.80s%s%.80s]; the sections are [daemon], [resources], [pool NAME], "
                    "[schedule NAME], [notifier NAME] and [cron]",
                    word, *name ? " " : "", name);
}

/* Whether this file has had the key in this section. With `adds`, it has from now on. */
static bool has_seen(const config_reader *self, const char *key, bool adds) {
    buffer whole = {0};
    buffer_format(&whole, "%d %s ", (int)self->section, self->name);
    text_fold_case(&whole, key, strlen(key));
    bool has = json_object_get(self->seen, whole.data) != NULL;
    if (adds)
        json_object_set_new_nocheck(self->seen, whole.data, json_true());
    buffer_free(&whole);
    return has;
}

static bool check_is_first(const config_reader *self, const char *key) {
    return !has_seen(self, key, true) || FAIL_BAD(self->why, "%.80s is set twice in this section; remove one", key);
}

/* Returns the setting, or NULL after an error. It replaces what an earlier file has said. */
static const field *set(const config_reader *self, const field *table, void *record) {
    const field *setting = field_find_loosely(table, self->lines.key, "key", self->why);
    const char *value = self->lines.value;
    if (setting && setting->check_label && !has_seen(self, setting->name, true))
        field_parse(setting, record, json_null(), self->why);
    bool is_valid = setting && (setting->check_label ? config_schedule_add_label(setting, record, value, self->why)
                                                     : check_is_first(self, setting->name) &&
                                                           field_parse_text(setting, record, value, self->why));
    return is_valid ? setting : NULL;
}

static bool set_for_daemon(config_reader *self, const char *value) {
    const field *setting = set(self, DAEMON_FIELDS, &self->result->daemon);
    if (setting && setting->offset == AT(socket_group))
        note_place(self, &self->result->socket_group_place);
    if (setting && setting->check_label && *value && notify_target_kind(value, NULL) == TARGET_NOTIFIER)
        json_object_set_new(self->notifier_places, value, place_of(self, self->lines.number));
    return setting && (setting->offset != AT(http) || !*value ||
                       tcp_address_parse(value, &(tcp_address){0}, self->why) || FAIL_AT(self->why, "http: "));
}

static bool set_for_cron(config_reader *self, const char *value) {
    const field *setting = set(self, CRON_SETTINGS, &self->cron);
    return setting && (setting->kind != FIELD_TEXT || (*value == '/' && text_is_plain(value, strlen(value))) ||
                       FAIL_BAD(self->why, "%s: must be an absolute path", setting->name));
}

static bool set_for_pool(config_reader *self) {
    config_pool *pool = find_pool(self->result, self->name);
    note_place(self, &pool->place);
    const field *setting = set(self, POOL_FIELDS, &pool->settings);
    /* It also replaces the sizes that an earlier file has set. */
    if (setting && setting->offset == offsetof(pool_settings, size)) {
        pool->settings.core_size = has_seen(self, "corePoolSize", false) ? pool->settings.core_size : UNSET;
        pool->settings.maximum_size = has_seen(self, "maximumPoolSize", false) ? pool->settings.maximum_size : UNSET;
    }
    return setting;
}

static bool set_for_notifier(const config_reader *self, const char *value) {
    static const field table[] = {{"target", FIELD_TEXT, 0, 1, LONGEST_TARGET, .help = NULL}, {0}};
    buffer target = {0};
    bool is_valid = set(self, table, &target) &&
                    (notify_check_target(value, self->why) || FAIL_AT(self->why, "target: ")) &&
                    (notify_target_kind(value, NULL) != TARGET_NOTIFIER ||
                     FAIL_BAD(self->why, "target: must be mailto:ADDRESS, a URL or run:COMMAND"));
    json_object_set_new(source(self, "notifiers"), self->name, text_to_json(value, strlen(value)));
    buffer_free(&target);
    return is_valid;
}

static bool apply_setting(config_reader *self, const char *key, const char *value) {
    switch (self->section) {
    case IN_DAEMON:
        return set_for_daemon(self, value);
    case IN_RESOURCES:
        return check_is_first(self, key) && config_resources_set(&self->result->resources, key, value, self->why);
    case IN_CRON:
        return set_for_cron(self, value);
    case IN_POOL:
        return set_for_pool(self);
    case IN_SCHEDULE:
        return config_schedule_set(&self->schedule, key, value, self->why);
    case IN_NOTIFIER:
        return set_for_notifier(self, value);
    default:
        return FAIL_BAD(self->why, "\"%.80s\" stands before any section; put it under [daemon] or [pool NAME]", key);
    }
}

static bool read_lines(config_reader *self) {
    for (config_item item; (item = config_lines_next(&self->lines, self->why)) != CONFIG_END;) {
        const char *key = self->lines.key;
        const char *value = self->lines.value;
        if (item == CONFIG_SETTING ? apply_setting(self, key, value)
                                   : item == CONFIG_SECTION && enter_section(self, key, value))
            continue;
        const char *hint = text_note_no_break_space(item == CONFIG_SETTING ? key : self->why->message);
        problem_append(self->why, *hint || item != CONFIG_SETTING ? hint : config_lines_likely_slip(value));
        return false;
    }
    return leave_section(self);
}

config_reader *config_reader_create(void) {
    static json_int_t generation;
    config_reader *self = memory_zeroed(sizeof *self);
    self->result = memory_zeroed(sizeof *self->result);
    fields_init(DAEMON_FIELDS, &self->result->daemon);
    fields_init(CRON_SETTINGS, &self->cron);
    self->result->socket_gid = UNSET;
    self->result->sources = json_pack("{s{}s{}sI}", "schedules", "notifiers", "generation", ++generation);
    self->notifier_places = json_object();
    self->path = "[cron]"; /* outside a file, for the pool that this section implies */
    return self;
}

void config_reader_expect_crontab(config_reader *self) {
    self->expects_crontab = true;
}

bool config_reader_add(config_reader *self, const char *path, const char *part, const buffer *text, problem *why) {
    const char *outside = self->path;
    self->path = path;
    self->part = part;
    self->lines = (config_lines){.rest = text->data, .end = text->data + text->size};
    self->seen = json_object();
    self->why = why;
    bool is_valid = read_lines(self) || FAIL_AT(why, "%s:%d: ", path, self->lines.number);
    for (size_t i = 0; i < self->result->pool_count; i++)
        pool_settings_expand_size(&self->result->pools[i].settings);
    config_schedule_free(&self->schedule);
    buffer_free(&self->lines.line);
    json_decref(self->seen);
    self->path = outside;
    return is_valid;
}

/* Crontabs' lines run in a pool without a limit, unless the file says otherwise. */
static bool finish_cron(config_reader *self, const config *defaults) {
    for (const field *setting = CRON_SETTINGS; defaults && setting->name; setting++) {
        const json_t *value = json_object_get(defaults->sources, setting->name);
        if (value && !field_is_set(setting, &self->cron))
            field_parse(setting, &self->cron, value, self->why);
    }
    json_object_update_new(self->result->sources, fields_to_json(CRON_SETTINGS, &self->cron));
    if (!self->expects_crontab && !self->cron.crontab.data && !self->cron.crontab_folder.data &&
        !self->cron.spool_folder.data)
        return true;
    config_pool *pool = find_or_add_pool(self, CRON_POOL);
    if (pool && pool->settings.type == UNSET && pool->settings.maximum_size == UNSET)
        pool->settings.type = POOL_CACHED;
    return pool || FAIL_AT(self->why, "[cron] needs a pool, and ");
}

static bool check_pools(const config *self, problem *why) {
    for (size_t i = 0; i < self->pool_count; i++) {
        const config_pool *pool = &self->pools[i];
        pool_settings resolved;
        if (!config_resources_check_names(&self->resources, pool->settings.needs.data, why) ||
            !pool_settings_resolve(&pool->settings, NULL, 1, &resolved, why))
            return FAIL_AT(why, "%s: pool %s: ", pool->place.data, pool->name);
        fields_free(POOL_FIELDS, &resolved);
    }
    return true;
}

static bool check_notifiers(const config_reader *self, problem *why) {
    const char *name;
    const json_t *item;
    json_object_foreach (self->notifier_places, name, item)
        if (!json_object_get(source(self, "notifiers"), name))
            return FAIL_BAD(why, "%s: there is no [notifier %s] with a target", json_string_value(item), name);
    json_object_foreach (source(self, "schedules"), name, item) {
        const json_t *targets = json_object_get(json_object_get(item, "job"), "notify");
        for (size_t i = 0; i < json_array_size(targets); i++) {
            const char *target = json_string_value(json_array_get(targets, i));
            if (target && !notify_check_notifier(target, source(self, "notifiers"), why))
                return FAIL_AT(why, "%s: schedule %s: ", text_at(item, "place"), name);
        }
    }
    return true;
}

config *config_reader_finish(config_reader *self, bool is_valid, const config *defaults, problem *why) {
    config *result = self->result;
    self->why = why;
    is_valid = is_valid && finish_cron(self, defaults) && check_pools(result, why) && check_notifiers(self, why);
    fields_copy_missing(DAEMON_FIELDS, &result->daemon, defaults ? &defaults->daemon : &DAEMON_DEFAULTS);
    json_object_set_new(result->sources, "notices", fields_to_json(NOTIFY_FIELDS, &result->daemon.notify));
    fields_free(CRON_SETTINGS, &self->cron);
    json_decref(self->notifier_places);
    free(self);
    if (!is_valid)
        config_free(result);
    return is_valid ? result : NULL;
}

config *config_parse(const char *file_name, const char *text, size_t size, problem *why) {
    config_reader *reader = config_reader_create();
    bool is_valid = config_reader_add(reader, file_name, "", &(buffer){.data = (char *)text, .size = size}, why);
    return config_reader_finish(reader, is_valid, NULL, why);
}

const pool_settings *config_find_pool(const config *self, const char *name) {
    const config_pool *pool = find_pool(self, name);
    return pool ? &pool->settings : NULL;
}

void config_free(config *self) {
    if (!self)
        return;
    for (size_t i = 0; i < self->pool_count; i++) {
        fields_free(POOL_FIELDS, &self->pools[i].settings);
        buffer_free(&self->pools[i].place);
    }
    buffer_free(&self->socket_group_place);
    fields_free(DAEMON_FIELDS, &self->daemon);
    buffer_free(&self->resources);
    json_decref(self->sources);
    free(self->pools);
    free(self);
}
