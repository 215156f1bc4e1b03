#include "daemon/schedule/cron/own_table.h"

#include "conf/calendar/time_zone.h"
#include "conf/crontab.h"
#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/os/blocking.h"
#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "daemon/os/site.h"
#include "daemon/schedule/sources.h"
#include "proto/base/environment.h"
#include "proto/base/members.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LOOK_EVERY_MS = 1000, SETTLE_MS = 50 };

static buffer good_text;
static buffer variables;

/* What tells that a file has changed. All zero if it is missing. */
typedef struct {
    dev_t device;
    ino_t inode;
    off_t size;
    struct timespec changed_at;
} file_mark;

static file_mark last_read;
static bool is_stream; /* such as stdin, which can be read only once */
static struct event *look_timer;

static file_mark mark_of_table(void) {
    struct stat file = {0};
    stat(site.crontab_path, &file);
    return (file_mark){file.st_dev, file.st_ino, file.st_size, file.st_ctim};
}

static bool is_same(file_mark a, file_mark b) {
    return a.device == b.device && a.inode == b.inode && a.size == b.size &&
           a.changed_at.tv_sec == b.changed_at.tv_sec && a.changed_at.tv_nsec == b.changed_at.tv_nsec;
}

static bool check(const buffer *text) {
    crontab table = crontab_parse(site.crontab_path, text->data, text->size, CRONTAB_OF_CONTAINER);
    bool is_valid = !json_array_size(table.errors);
    for (size_t i = 0; i < json_array_size(table.errors); i++)
        log_message(LOG_ERR, "%s", json_string_value(json_array_get(table.errors, i)));
    if (is_valid && !json_array_size(table.entries))
        log_message(LOG_WARNING, "%s has no jobs", site.crontab_path);
    crontab_free(&table);
    return is_valid;
}

static bool read_table(void) {
    last_read = mark_of_table();
    buffer text = {0};
    bool is_read = buffer_read_file(&text, site.crontab_path, LARGEST_CRONTAB);
    if (!is_read)
        log_message(LOG_ERR, "cannot read %s: %s", site.crontab_path,
                    errno == EFBIG ? "it is larger than 4 MiB" : strerrordesc_np(errno));
    bool is_good = is_read && check(&text);
    buffer_free(is_good ? &good_text : &text);
    if (is_good)
        good_text = text;
    return is_good;
}

static bool check_can_fire(const json_t *entry, problem *why) {
    const json_t *options = json_object_get(entry, "options");
    const char *pool = text_at(options, "pool");
    bool has_own_zone = *text_at(options, "tz") || *text_at(json_object_get(entry, "env"), "CRON_TZ");
    if (!has_own_zone && strcasecmp(text_at(entry, "cron"), "@reboot") != 0 && !time_zone_is_installed(NULL, why))
        return false;
    /* A state that lasts may hold further pools. */
    return !*pool || !active_config_source.is_state_temporary || strcmp(pool, DEFAULT_POOL) == 0 ||
           config_find_pool(active_config(), pool) || FAIL_BAD(why, "there is no pool %s", pool);
}

/* Such lines would wait for their zone or run outside their pool, in a container that seems to be well. */
static bool check_all_can_fire(void) {
    crontab table = crontab_parse(site.crontab_path, good_text.data, good_text.size, CRONTAB_OF_CONTAINER);
    bool can = true;
    problem why;
    for (size_t i = 0; can && i < json_array_size(table.entries); i++) {
        const json_t *entry = json_array_get(table.entries, i);
        if (!(can = check_can_fire(entry, &why)))
            log_message(LOG_ERR, "%s:%d: %s", site.crontab_path, (int)integer_at(entry, "line"), why.message);
    }
    crontab_free(&table);
    return can;
}

void own_table_keep_environment(void) {
    for (char **each = environ; *each; each++)
        if (strncmp(*each, "JOBD_", 5) != 0 && **each != '=' && strchr(*each, '='))
            environment_set(&variables, *each);
}

bool own_table_load(void) {
    struct stat file;
    is_stream = stat(site.crontab_path, &file) == 0 && !S_ISREG(file.st_mode);
    return read_table() && check_all_can_fire();
}

const buffer *own_table_read(void) {
    if (is_stream || is_same(last_read, mark_of_table()))
        return &good_text;
    if (read_table())
        log_message(LOG_NOTICE, "read %s again", site.crontab_path);
    else
        log_message(LOG_ERR, "the last good table of %s stays in force", site.crontab_path);
    return &good_text;
}

/* By looking, since inotify misses a change of a link on the way, and any on a folder that another machine shares. A
 * file that is still being written is left alone. */
static void look(blocking_task *task) {
    (void)task;
    static file_mark last_seen;
    file_mark now = mark_of_table();
    bool has_changed = !is_same(now, last_read);
    bool has_settled = is_same(now, last_seen);
    last_seen = now;
    if (has_changed && has_settled)
        sources_note_change();
    loop_set_timer(look_timer, has_changed && !has_settled ? SETTLE_MS : LOOK_EVERY_MS);
}

static void on_timer(evutil_socket_t fd, short what, void *unused) {
    (void)fd, (void)what, (void)unused;
    static blocking_task task = {.run = look};
    blocking_add(BLOCKING_CONFIG, &task);
}

void own_table_watch(void) {
    look_timer = evtimer_new(loop_base(), on_timer, NULL);
    if (!is_stream)
        loop_set_timer(look_timer, LOOK_EVERY_MS);
}

bool own_table_has_job(const job_row *job, const job_spec *spec) {
    return job->origin == ORIGIN_CRONTAB && account_is_owner(job->uid) &&
           environment_get(&spec->env, OWN_TABLE_VARIABLE);
}

const char *own_table_variable(const char *name) {
    return environment_get(&variables, name);
}

void own_table_adjust_order(const job_row *job, attempt_order *order) {
    bool is_of_table = own_table_has_job(job, &order->spec);
    if (!is_of_table && !(variables.size && job_is_notice(job) && account_is_owner(job->uid)))
        return;
    buffer own = order->spec.env;
    order->spec.env = (buffer){0};
    environment_merge(&order->spec.env, &variables, &own);
    buffer_free(&own);
    if (is_of_table)
        order->merges_streams = order->cwd_is_optional = false;
}
