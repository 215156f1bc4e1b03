#include "conf/config_files.h"

#include "conf/calendar/time_zone.h"
#include "conf/config_lines.h"
#include "conf/features.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#define ONLY_FILES "; this static jobd knows only /etc/passwd and /etc/group, and not LDAP or the like"

static bool is_missing(void) {
    return errno == ENOENT || errno == ENOTDIR;
}

static bool add_file(config_reader *reader, const char *path, const char *part, bool required, problem *why) {
    buffer text = {0};
    bool is_valid = buffer_read_file(&text, path, LARGEST_CONFIG)
                        ? !text.size || config_reader_add(reader, path, part, &text, why)
                    : errno == EFBIG ? FAIL(why, PROBLEM_TOO_LARGE, "%s: a config file may hold at most 4 MiB", path)
                                     : (!required && is_missing()) || FAIL_BAD(why, "%s: cannot read it: %m", path);
    buffer_free(&text);
    return is_valid;
}

static int is_config_file(const struct dirent *entry) {
    return fnmatch("*.conf", entry->d_name, FNM_PERIOD) == 0;
}

/* The folder's path is the two parts together. */
static bool add_folder(config_reader *reader, const char *path, const char *suffix, problem *why) {
    char *folder = memory_format("%s%s", path, suffix);
    struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_config_file, alphasort);
    bool is_valid = count >= 0 || is_missing() || FAIL_BAD(why, "%s: cannot read it: %m", folder);
    for (int i = 0; i < count; i++) {
        char *file = memory_format("%s/%s", folder, entries[i]->d_name);
        is_valid = is_valid && add_file(reader, file, file + strlen(path), true, why);
        free(file);
        free(entries[i]);
    }
    free(entries);
    free(folder);
    return is_valid;
}

static bool find_socket_group(config *self, problem *why) {
    const buffer *name = &self->daemon.socket_group;
    const struct group *group = getgrnam(name->data ? name->data : "jobd");
    if (group) {
        self->socket_gid = group->gr_gid;
        json_object_set_new(self->sources, "socketGid", json_integer(group->gr_gid));
    }
    return group || !name->size ||
           FAIL_BAD(why, "%s: socketGroup: there is no group \"%s\"%s",
                    self->socket_group_place.data ? self->socket_group_place.data : "the defaults", name->data,
                    features_have_name_services() ? "" : ONLY_FILES);
}

static bool check_features(const config *self, problem *why) {
    if (self->daemon.pam_service.size && !features_have_pam())
        return FAIL_BAD(why,
                        "pamService: this jobd is built without PAM; give it an empty value, or use a build with PAM");
    const char *name;
    const json_t *section;
    json_object_foreach (json_object_get(self->sources, "schedules"), name, section) {
        const char *user = text_at(json_object_get(section, "job"), "user");
        if (*user && !features_have_name_services() && !getpwnam(user))
            return FAIL_BAD(why, "%s: schedule %s: there is no user \"%s\"" ONLY_FILES, text_at(section, "place"), name,
                            user);
    }
    return true;
}

config *config_load(const config_source *from, problem *why) {
    static char short_history[] = "[daemon]\nhistoryJobs = 1000\nhistoryBytes = 16MiB\n";
    config_reader *reader = config_reader_create();
    config *defaults = config_reader_finish(
        reader, !from->defaults_folder || add_folder(reader, from->defaults_folder, "", why), NULL, why);
    if (!defaults)
        return NULL;
    reader = config_reader_create();
    if (from->has_own_crontab)
        config_reader_expect_crontab(reader);
    if (from->is_state_temporary)
        config_reader_add(reader, "the defaults", "", &(buffer){.data = short_history, .size = strlen(short_history)},
                          why);
    bool is_valid = !from->path || (add_file(reader, from->path, "", from->is_required, why) &&
                                    add_folder(reader, from->path, ".d", why));
    config *result = config_reader_finish(reader, is_valid, defaults, why);
    config_free(defaults);
    if (result && !(find_socket_group(result, why) && check_features(result, why))) {
        config_free(result);
        return NULL;
    }
    return result;
}

/* Any text is a path to the parser, so a comment or quotes have become part of it. */
static bool check_path(const char *key, const char *value, problem *why) {
    return !value || !*config_lines_likely_slip(value) || access(value, F_OK) == 0 ||
           FAIL_BAD(why, "%s: there is no %s%s", key, value, config_lines_likely_slip(value));
}

bool config_check_on_machine(const config *self, problem *why) {
    for (const config_pool *pool = self->pools; pool < self->pools + self->pool_count; pool++)
        if (!check_path("interpreter", pool->settings.interpreter.data, why))
            return FAIL_AT(why, "%s: pool %s: ", pool->place.data, pool->name);
    const char *name;
    const json_t *section;
    json_object_foreach (json_object_get(self->sources, "schedules"), name, section) {
        const json_t *job = json_object_get(section, "job");
        const char *user = json_string_value(json_object_get(job, "user"));
        const char *zone = text_at(json_object_get(section, "rule"), "tz");
        if (!(!user || getpwnam(user) || FAIL_BAD(why, "there is no user \"%s\"", user)) ||
            (*zone && !time_zone_check(zone, why)) || !check_path("cwd", text_at(job, "cwd"), why) ||
            !check_path("interpreter", text_at(job, "interpreter"), why) ||
            !check_path("envFile", text_at(job, "envFile"), why))
            return FAIL_AT(why, "%s: schedule %s: ", text_at(section, "place"), name);
    }
    return true;
}
