#include "daemon/server/ops.h"

#include "conf/crontab.h"
#include "proto/frame.h"
#include "proto/memory.h"
#include "proto/text.h"

#include <limits.h>
#include <signal.h>

static const char *const STREAMS[] = {"stdout", "stderr", NULL};

#define AT(member) offsetof(call_arguments, member)
const field ARGUMENT_FIELDS[] = {
    {"id", FIELD_INTEGER, AT(id), -LARGEST_ID, LARGEST_ID, .help = NULL},
    {"ids", FIELD_ARRAY, AT(ids), .help = NULL},
    {"token", FIELD_TEXT, AT(token), 1, LONGEST_LABEL, .help = NULL},
    {"caller", FIELD_INTEGER, AT(caller), 1, LARGEST_ID, .help = NULL},
    {"hold", FIELD_BOOLEAN, AT(hold), .help = NULL},
    {"pool", FIELD_TEXT, AT(pool), 1, LONGEST_LABEL, .help = NULL},
    {"state", FIELD_TEXT, AT(state), 1, LONGEST_LABEL, .help = NULL},
    {"name", FIELD_TEXT, AT(name), 0, LONGEST_LABEL, .help = NULL},
    {"batch", FIELD_TEXT, AT(batch), 1, 255, .help = NULL},
    {"limit", FIELD_INTEGER, AT(limit), 0, LARGEST_ID, .may_be_unbounded = true},
    {"before", FIELD_INTEGER, AT(before), 0, LARGEST_ID, .help = NULL},
    {"timeout", FIELD_DURATION, AT(timeout), .may_be_unbounded = true},
    {"attempt", FIELD_INTEGER, AT(attempt), 1, LARGEST_ID, .help = NULL},
    {"stream", FIELD_CHOICE, AT(stream), .choices = STREAMS},
    {"offset", FIELD_INTEGER, AT(offset), 0, LARGEST_SIZE, .help = NULL},
    {"tail", FIELD_SIZE, AT(tail), 1, LARGEST_SIZE, .help = NULL},
    {"wait", FIELD_BOOLEAN, AT(wait), .help = NULL},
    {"now", FIELD_BOOLEAN, AT(now), .help = NULL},
    {"feed", FIELD_BOOLEAN, AT(feed), .help = NULL},
    {"check", FIELD_BOOLEAN, AT(check), .help = NULL},
    {"cancelOnFailure", FIELD_BOOLEAN, AT(cancel_on_failure), .help = NULL},
    {"env", FIELD_BOOLEAN, AT(env), .help = NULL},
    {"stdin", FIELD_BOOLEAN, AT(input), .help = NULL},
    {"signal", FIELD_INTEGER, AT(signal), 1, NSIG - 1, .help = NULL},
    {"olderThan", FIELD_DURATION, AT(older_than), .help = NULL},
    {"path", FIELD_TEXT, AT(path), 1, PATH_MAX - 8, .help = NULL},
    {"user", FIELD_TEXT, AT(user), 1, 255, .help = NULL},
    {"table", FIELD_DATA, AT(table), 0, LARGEST_CRONTAB, .help = NULL},
    {"scheduled", FIELD_BOOLEAN, AT(scheduled), .help = NULL},
    {"settings", FIELD_OBJECT, AT(settings), .help = NULL},
    {"defaults", FIELD_OBJECT, AT(defaults), .help = NULL},
    {"jobs", FIELD_ARRAY, AT(jobs), .help = NULL},
    {0},
};

#define JOB_SIZE (128 * KIB)
#define SUBMITS .leave = op_submit_leave, .release = op_submit_release
#define USES_SPOOL .is_for_anyone = true, .goes_alone = true, .parse = op_crontab_parse, .release = op_crontab_release
#define CHANGES_POOL .is_for_owner = true, .ends_transaction = true

static const op_entry OPS[] = {
    {"submit", "token caller hold", op_submit, .parse = op_submit_parse, .takes_job_fields = true, SUBMITS},
    {"batch", "!jobs batch defaults token caller hold feed check", op_submit, .parse = op_batch_parse, SUBMITS},
    {"get", "!id env stdin hold", op_get, .reply_size = JOB_SIZE},
    {"show", "!id env stdin hold", op_get, .reply_size = JOB_SIZE},
    {"list", "pool state name batch limit before", op_list, .goes_alone = true},
    {"select", "pool state name batch scheduled hold", op_select, .goes_alone = true},
    {"tally", "!ids", op_tally, .goes_alone = true},
    {"batch.list", "limit", op_batch_list, .goes_alone = true},
    {"wait", "id ids timeout caller hold cancelOnFailure", op_wait, .goes_alone = true, .leave = op_wait_leave,
     .release = op_free_state},
    {"logs", "!id attempt stream offset tail wait hold", op_logs, .goes_alone = true, .leave = op_logs_leave,
     .release = op_free_state},
    {"cancel", "id ids", op_cancel, .reply_size = JOB_SIZE},
    {"retry", "id ids token", op_retry, .reply_size = JOB_SIZE},
    {"signal", "!id !signal token", op_signal, .reply_size = JOB_SIZE},
    {"clean", "pool state name batch olderThan", op_clean, .goes_alone = true, .release = op_free_state},
    {"events", "pool", op_events, .goes_alone = true},
    {"stats", "pool", op_stats, .reply_size = JOB_SIZE},
    {"metrics", "", op_metrics, .goes_alone = true},
    {"pool.list", "", op_stats, .reply_size = JOB_SIZE},
    {"pool.show", "pool", op_stats, .reply_size = JOB_SIZE},
    {"pool.set", "pool !settings", op_pool_set, CHANGES_POOL},
    {"pool.reset", "pool", op_pool_reset, CHANGES_POOL},
    {"pool.pause", "pool", op_pool_pause, CHANGES_POOL},
    {"pool.resume", "pool", op_pool_resume, CHANGES_POOL},
    {"pool.prestart", "pool", op_pool_prestart, CHANGES_POOL},
    {"pool.shutdown", "pool now", op_pool_shutdown, CHANGES_POOL},
    {"pool.start", "pool", op_pool_start, CHANGES_POOL},
    {"pool.delete", "!pool", op_pool_delete, CHANGES_POOL},
    {"schedule.add", "!name token", op_schedule_add, .parse = op_schedule_add_parse, .takes_job_fields = true,
     .goes_alone = true, SUBMITS},
    {"schedule.list", "", op_schedule_list, .goes_alone = true},
    {"schedule.show", "!name", op_schedule_show, .goes_alone = true},
    {"schedule.pause", "!name token", op_schedule_pause, .goes_alone = true},
    {"schedule.resume", "!name token", op_schedule_resume, .goes_alone = true},
    {"schedule.run", "!name token", op_schedule_run, .goes_alone = true},
    {"schedule.remove", "!name token", op_schedule_remove, .goes_alone = true},
    {"crontab.get", "user", op_crontab, USES_SPOOL},
    {"crontab.set", "user !table", op_crontab, USES_SPOOL},
    {"crontab.remove", "user", op_crontab, USES_SPOOL},
    {"reload", "", op_reload, CHANGES_POOL, .parse = op_reload_parse, .release = op_reload_release},
    {"shutdown", "now", op_shutdown, CHANGES_POOL},
    {"backup", "!path", op_backup, .is_for_owner = true, .parse = op_backup_parse, .goes_alone = true},
};

static bool find_op(call *self, const json_t *request) {
    const char *name = json_string_value(json_object_get(request, "op"));
    if (!name)
        return FAIL_BAD(&self->why, "a request needs an op, as in {\"op\":\"stats\"}");
    for (const op_entry *op = OPS; op < OPS + COUNT_OF(OPS) && !self->op; op++)
        if (strcmp(op->name, name) == 0)
            self->op = op;
    if (self->op)
        return true;
    text_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT_OF(OPS); i++)
        text_suggest(&suggestion, OPS[i].name);
    return FAIL_BAD(&self->why, "unknown op \"%.80s\"; the nearest is \"%s\"", name, suggestion.nearest);
}

static bool check_permission(call *self) {
    if (!self->client->is_allowed && !self->op->is_for_anyone)
        return FAIL(&self->why, PROBLEM_DENIED,
                    "this daemon serves only its owner and, if that is root, the members "
                    "of its socketGroup; ask to be added, or use a daemon of your own");
    return self->client->is_owner || !self->op->is_for_owner ||
           FAIL(&self->why, PROBLEM_DENIED, "only the daemon's owner may use %s", self->op->name);
}

/* Moves the op's own fields out of the request. */
static bool take_fields(call *self, json_t *request) {
    char names[128];
    snprintf(names, sizeof names, "%s", self->op->fields);
    char *rest = names;
    const char *missing = NULL;
    for (char *name; (name = strtok_r(rest, " ", &rest));) {
        bool is_required = *name == '!';
        name += is_required;
        const field *entry = field_find(ARGUMENT_FIELDS, name);
        const json_t *value = json_object_get(request, name);
        if (value && !field_parse(entry, &self->arguments, value, &self->why))
            return false;
        if (is_required && !field_is_set(entry, &self->arguments))
            missing = entry->name;
        json_object_del(request, name);
    }
    json_object_del(request, "op");
    if (json_object_size(request) && !self->op->takes_job_fields)
        return FAIL_BAD(&self->why, "%s takes no field \"%.80s\"", self->op->name,
                        json_object_iter_key(json_object_iter(request)));
    return !missing || FAIL_BAD(&self->why, "%s needs the field %s", self->op->name, missing);
}

static bool take_ids(call *self) {
    const call_arguments *arguments = &self->arguments;
    if (strstr(self->op->fields, "id ids") && (arguments->id == UNSET) == !arguments->ids)
        return FAIL_BAD(&self->why, "%s needs either id or ids", self->op->name);
    if (arguments->id != UNSET)
        id_set_add(&self->ids, arguments->id);
    return !arguments->ids || id_set_from_json(&self->ids, arguments->ids) ||
           FAIL_BAD(&self->why, "ids: must hold job ids and [first, last] pairs");
}

bool ops_parse(call *self, json_t *request, bool is_first_in_line) {
    if (!find_op(self, request) || !check_permission(self) || !take_fields(self, request) || !take_ids(self))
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
