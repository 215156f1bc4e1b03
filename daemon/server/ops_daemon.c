/* The ops for the daemon as a whole. */
#include "conf/config_files.h"
#include "daemon/jobs/drain.h"
#include "daemon/os/active_config.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/pools/pool_control.h"
#include "daemon/schedule/sources.h"
#include "daemon/server/handlers.h"
#include "daemon/server/http.h"
#include "daemon/store/backup.h"
#include "daemon/store/db_info.h"
#include "daemon/store/disk.h"
#include "proto/base/memory.h"
#include "proto/version.h"

#include <inttypes.h>

static call_status op_events(call *self) {
    if (self->arguments.pool.data && !pools_require(self->arguments.pool.data, &self->why))
        return call_fail(self);
    self->takes_connection = true;
    return call_reply(self, NULL);
}

static call_status op_health(call *self) {
    if (!store_check_disk_space(&self->why)) {
        /* The time tells a client that asks again whether this is a new occurrence. */
        problem_prefix(&self->why, "since %s, ", units_format_time(disk_unusable_since()).text);
        return call_fail(self);
    }
    if (self->arguments.check == true || store_last_write_failed()) /* only a write can show that the disk works */
        store_db_info_try_writing();
    return call_reply(self, NULL);
}

static call_status op_daemon_show(call *self) {
    const daemon_settings *limits = &active_config()->daemon;
    buffer identity = {0};
    store_db_info_identity(&identity);
    call_reply(self,
               json_pack("{sssssIsbsosososo}", "version", JOBD_VERSION, "identity", identity.data, "uid",
                         (json_int_t)self->client->uid, "startsJobs", store_has_disk_space() && !drain_has_begun(),
                         "socketGid", field_number_to_json(FIELD_INTEGER, active_config_socket_gid()), "maxConnections",
                         field_number_to_json(FIELD_INTEGER, limits->max_connections), "maxConnectionsPerUser",
                         field_number_to_json(FIELD_INTEGER, limits->max_connections_per_user), "maxJobsPerUser",
                         field_number_to_json(FIELD_INTEGER, limits->max_jobs_per_user)));
    buffer_free(&identity);
    return CALL_REPLIED;
}

static call_status fail_reload(call *self) {
    log_message(LOG_ERR, "the config was not reloaded: %s", self->why.message);
    return call_fail(self);
}

typedef struct {
    config *file; /* the one that is not in force */
    schedule_scan *scan;
    http_change http;
} reload;

static void load_config(call *self) {
    reload *loaded = self->state = memory_zeroed(sizeof *loaded);
    loaded->file = config_load(&active_config_source, &self->why);
    if (loaded->file && config_check_on_machine(loaded->file, &self->why) &&
        http_prepare(loaded->file, &loaded->http, &self->why))
        loaded->scan = scan_sources(loaded->file->sources);
    else
        fail_reload(self);
}

static void restore_config(void *subject, int64_t unused) {
    (void)unused;
    reload *loaded = subject;
    loaded->file = active_config_swap(loaded->file);
}

static void apply_http(void *subject, int64_t unused) {
    (void)unused;
    http_apply(&((reload *)subject)->http);
}

static call_status op_reload(call *self) {
    json_t *masked = json_array();
    call_reply(self, json_pack("{so}", "masked", masked));
    reload *loaded = self->state;
    if (!pool_control_check_config(loaded->file, masked, &self->why))
        return fail_reload(self);
    loaded->file = active_config_swap(loaded->file);
    store_on_rollback(restore_config, loaded, 0);
    pool_control_apply_config();
    sources_apply(loaded->scan);
    retention_look_again();
    store_after_commit(apply_http, loaded, 0);
    store_log(LOG_NOTICE, "reloaded the config");
    size_t index;
    const json_t *key;
    json_array_foreach (masked, index, key)
        store_log(LOG_NOTICE, "%s in the file is masked by `pool set`", json_string_value(key));
    return CALL_REPLIED;
}

static void op_reload_release(call *self) {
    reload *loaded = self->state;
    config_free(loaded->file);
    scan_free(loaded->scan);
    http_change_free(&loaded->http);
    free(loaded);
}

static void create_backup(call *self) {
    self->state = backup_create(self->arguments.path.data, &self->why);
    if (!self->state)
        call_fail(self);
}

static void copy_more(void *subject, int64_t unused) {
    (void)unused;
    call *self = subject;
    backup_step(self->state);
    store_wake(&self->store_op);
}

static void publish_backup(call *self) {
    if (backup_finish(self->state, &self->why))
        call_reply(self, NULL);
    else
        call_fail(self);
    self->state = NULL;
}

static call_status op_backup(call *self) {
    if (backup_has_more(self->state)) {
        store_after_commit(copy_more, self, 0);
        return CALL_PARKED;
    }
    call_conclude_in(self, BLOCKING_FILES, publish_backup);
    return CALL_REPLIED;
}

static call_status op_shutdown(call *self) {
    store_log(LOG_NOTICE, "shutting down once the running jobs have ended");
    drain_begin(self->arguments.now == true);
    int64_t frozen = self->arguments.now == true ? UNSET : drain_find_frozen_job();
    if (frozen == UNSET)
        return call_reply(self, NULL);
    return call_reply(
        self,
        json_pack("{so}", "warning",
                  json_sprintf("job %" PRId64 " is frozen, and the daemon waits for it; resume or cancel it", frozen)));
}

const op_handler DAEMON_HANDLERS[] = {
    {"events", op_events, .goes_alone = true},
    {"health", op_health, .goes_alone = true},
    {"daemon.show", .run = op_daemon_show},
    {"reload", op_reload, .is_audited = true, .prepare = load_config, .prepare_kind = BLOCKING_CONFIG,
     .release = op_reload_release},
    {"shutdown", op_shutdown, .is_audited = true},
    {"backup", op_backup, .prepare = create_backup, .prepare_kind = BLOCKING_FILES, .goes_alone = true},
    {0},
};
