/* The ops behind crontab(1). A blocking task changes the file, and the reply waits until its schedules are stored. */
#include "daemon/os/active_config.h"
#include "daemon/schedule/cron/spool.h"
#include "daemon/schedule/sources.h"
#include "daemon/server/ops.h"
#include "proto/base/text.h"

static bool find_table_user(call *self, account *user) {
    const char *named = self->arguments.user.data;
    account_status status = named ? account_find_named(named, user) : account_find((uid_t)self->client->uid, user);
    if (self->client->uid != 0 && named && (status != ACCOUNT_FOUND || user->uid != self->client->uid))
        return FAIL(&self->why, PROBLEM_DENIED, "must be privileged to use -u");
    return status == ACCOUNT_FOUND ||
           FAIL(&self->why, PROBLEM_NOT_FOUND, "user `%.80s' unknown", named ? named : "you");
}

static bool act(call *self, const json_t *sources, const account *user) {
    if (strcmp(self->op->name, "crontab.get") != 0) {
        const buffer *table = &self->arguments.table;
        bool done =
            table->data ? spool_write(sources, user, table, &self->why) : spool_remove(sources, user, &self->why);
        self->state = done ? scan_sources(sources) : NULL;
        return done;
    }
    buffer table = {0};
    bool found = spool_read(sources, user, &table, &self->why);
    if (found)
        call_reply(self, json_pack("{so}", "table", text_to_json(table.data, table.size)));
    buffer_free(&table);
    return found;
}

static void use_spool(call *self) {
    json_t *sources = active_config_sources();
    account user = {0};
    if (!find_table_user(self, &user) ||
        !spool_check_access(sources, self->client->is_owner ? account_of_owner() : &user, &self->why) ||
        !act(self, sources, &user))
        call_fail(self);
    account_free(&user);
    json_decref(sources);
}

bool op_crontab_parse(call *self, const json_t *job) {
    (void)job;
    call_prepare_in(self, BLOCKING_CONFIG, use_spool);
    return true;
}

call_status op_crontab(call *self) {
    sources_apply(self->state);
    return call_reply(self, NULL);
}

void op_crontab_release(call *self) {
    scan_free(self->state);
}
