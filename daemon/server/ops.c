#include "daemon/server/ops.h"

#include "proto/base/memory.h"
#include "proto/frame.h"

#define JOB_SIZE (128 * KIB)
#define SUBMITS .leave = op_submit_leave, .release = op_submit_release
#define USES_SPOOL .is_for_anyone = true, .goes_alone = true, .parse = op_crontab_parse, .release = op_crontab_release
#define CHANGES_POOL .is_for_owner = true, .ends_transaction = true

static const op_entry OPS[] = {
    {"submit", op_submit, .parse = op_submit_parse, SUBMITS},
    {"batch", op_submit, .parse = op_batch_parse, SUBMITS},
    {"get", op_get, .reply_size = JOB_SIZE},
    {"show", op_get, .reply_size = JOB_SIZE},
    {"list", op_list, .goes_alone = true},
    {"select", op_select, .goes_alone = true},
    {"tally", op_tally, .goes_alone = true},
    {"batch.list", op_batch_list, .goes_alone = true},
    {"wait", op_wait, .goes_alone = true, .leave = op_wait_leave, .release = op_free_state},
    {"logs", op_logs, .goes_alone = true, .leave = op_logs_leave, .release = op_free_state},
    {"cancel", op_cancel, .reply_size = JOB_SIZE},
    {"retry", op_retry, .reply_size = JOB_SIZE},
    {"signal", op_signal, .reply_size = JOB_SIZE},
    {"clean", op_clean, .goes_alone = true, .leave = op_clean_leave, .release = op_free_state},
    {"events", op_events, .goes_alone = true},
    {"stats", op_stats, .reply_size = JOB_SIZE},
    {"metrics", op_metrics, .goes_alone = true},
    {"pool.list", op_stats, .reply_size = JOB_SIZE},
    {"pool.show", op_stats, .reply_size = JOB_SIZE},
    {"pool.set", op_pool_set, CHANGES_POOL},
    {"pool.reset", op_pool_reset, CHANGES_POOL},
    {"pool.pause", op_pool_pause, CHANGES_POOL},
    {"pool.resume", op_pool_resume, CHANGES_POOL},
    {"pool.prestart", op_pool_prestart, CHANGES_POOL},
    {"pool.shutdown", op_pool_shutdown, CHANGES_POOL},
    {"pool.start", op_pool_start, CHANGES_POOL},
    {"pool.delete", op_pool_delete, CHANGES_POOL},
    {"schedule.add", op_schedule_add, .parse = op_schedule_add_parse, .goes_alone = true, SUBMITS},
    {"schedule.list", op_schedule_list, .goes_alone = true},
    {"schedule.show", op_schedule_show, .goes_alone = true},
    {"schedule.pause", op_schedule_pause, .goes_alone = true},
    {"schedule.resume", op_schedule_resume, .goes_alone = true},
    {"schedule.run", op_schedule_run, .goes_alone = true},
    {"schedule.remove", op_schedule_remove, .goes_alone = true},
    {"crontab.get", op_crontab, USES_SPOOL},
    {"crontab.set", op_crontab, USES_SPOOL},
    {"crontab.remove", op_crontab, USES_SPOOL},
    {"health", op_health, .goes_alone = true},
    {"daemon.show", op_daemon_show, .is_for_owner = true},
    {"reload", op_reload, CHANGES_POOL, .parse = op_reload_parse, .release = op_reload_release},
    {"shutdown", op_shutdown, CHANGES_POOL},
    {"backup", op_backup, .is_for_owner = true, .parse = op_backup_parse, .goes_alone = true},
};

static bool find_op(call *self, const request_form *form) {
    for (const op_entry *op = OPS; op < OPS + COUNT_OF(OPS) && !self->op; op++)
        if (strcmp(op->name, form->name) == 0)
            self->op = op;
    return self->op ||
           FAIL_BAD(&self->why, "%s is for a cluster; use `jobctl --cluster`, or the socket of jobd-cluster",
                    form->name);
}

static bool check_permission(call *self) {
    if (!self->client->is_allowed && !self->op->is_for_anyone)
        return FAIL(&self->why, PROBLEM_DENIED,
                    "this daemon serves only its owner and, if that is root, the members "
                    "of its socketGroup; ask to be added, or use a daemon of your own");
    return self->client->is_owner || !self->op->is_for_owner ||
           FAIL(&self->why, PROBLEM_DENIED, "only the daemon's owner may use %s", self->op->name);
}

bool ops_parse(call *self, json_t *request, bool is_first_in_line) {
    const request_form *form = request_find_form(request, &self->why);
    if (!form || !find_op(self, form) || !check_permission(self) ||
        !request_take_arguments(form, request, &self->arguments, &self->ids, &self->why))
        return false;
    if (self->arguments.env == true || self->arguments.input == true)
        self->weight += LONGEST_REQUEST;
    /* So that stats come even while the disk is slow. Behind other requests, they must wait to see their effects. */
    if (self->op->run == op_stats && is_first_in_line)
        op_stats(self);
    return !self->has_failed && (!self->op->parse || self->op->parse(self, request));
}

void op_free_state(call *self) {
    free(self->state);
}
