/* The ops behind crontab(1). A blocking task changes the file, and the reply waits until its schedules are stored. */
#include "daemon/os/active_config.h"
#include "daemon/os/log.h"
#include "daemon/schedule/cron/spool.h"
#include "daemon/schedule/sources.h"
#include "daemon/server/handlers.h"
#include "proto/base/text.h"

static bool find_table_user(call *self, account *user) {
    const char *named = self->arguments.user.data;
    account_status status = named ? account_find_named(named, user) : account_find((uid_t)self->client->uid, user);
    if (self->client->uid != 0 && named && (status != ACCOUNT_FOUND || user->id != self->client->uid))
        return FAIL(&self->why, PROBLEM_DENIED, "must be privileged to use -u");
    if (status == ACCOUNT_FOUND && (self->client->is_owner || user->id == self->client->uid))
        return true;
    problem_set(&self->why, PROBLEM_NOT_FOUND, "user `%.80s' unknown", named ? named : "you");
    self->why.field = "user"; /* without it, the error means that there is no table */
    return false;
}

typedef bool spool_action(call *self, const json_t *sources, const account *user);

static bool read_table(call *self, const json_t *sources, const account *user) {
    buffer table = {0};
    bool found = spool_read(sources, user, &table, &self->why);
    if (found)
        call_reply(self, json_pack("{so}", "table", text_to_json(table.data, table.size)));
    buffer_free(&table);
    return found;
}

/* Without a table, it removes the user's. */
static bool replace_table(call *self, const json_t *sources, const account *user) {
    const buffer *table = &self->arguments.table;
    bool done = table->data ? spool_write(sources, user, table, &self->why) : spool_remove(sources, user, &self->why);
    if (done)
        log_message(LOG_NOTICE, AUDIT_FORMAT "%s of %s", self->client->name, (uid_t)self->client->uid, self->op->name,
                    user->name);
    self->state = done ? scan_sources(sources) : NULL;
    return done;
}

static void use_spool(call *self, spool_action *act) {
    json_t *sources = active_config_sources();
    account user = {0};
    if (!find_table_user(self, &user) ||
        !spool_check_access(sources, self->client->is_owner ? account_of_owner() : &user, &self->why) ||
        !act(self, sources, &user))
        call_fail(self);
    account_free(&user);
    json_decref(sources);
}

static void prepare_get(call *self) {
    use_spool(self, read_table);
}

static void prepare_change(call *self) {
    use_spool(self, replace_table);
}

static call_status op_crontab(call *self) {
    const schedule_scan *scan = self->state;
    sources_apply(scan);
    /* Its user may have no way to read the log. */
    const char *user = self->arguments.user.data ? self->arguments.user.data : self->client->name;
    return call_reply(self, json_pack("{sO*}", "warning", scan ? json_object_get(scan->refusals, user) : NULL));
}

static void op_crontab_release(call *self) {
    scan_free(self->state);
}

const op_handler CRONTAB_HANDLERS[] = {
    {"crontab.get", op_crontab, .prepare = prepare_get, .prepare_kind = BLOCKING_CONFIG, .goes_alone = true,
     .release = op_crontab_release},
    {"crontab.set", op_crontab, .prepare = prepare_change, .prepare_kind = BLOCKING_CONFIG, .goes_alone = true,
     .release = op_crontab_release},
    {"crontab.remove", op_crontab, .prepare = prepare_change, .prepare_kind = BLOCKING_CONFIG, .goes_alone = true,
     .release = op_crontab_release},
    {0},
};
