#include "proto/request.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/job_spec.h"

#include <limits.h>
#include <signal.h>

static const char *const STREAMS[] = {"stdout", "stderr", NULL};

#define AT(member) offsetof(request_arguments, member)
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
    {"unstarted", FIELD_BOOLEAN, AT(unstarted), .help = NULL},
    {"feed", FIELD_BOOLEAN, AT(feed), .help = NULL},
    {"check", FIELD_BOOLEAN, AT(check), .help = NULL},
    {"cancelOnFailure", FIELD_BOOLEAN, AT(cancel_on_failure), .help = NULL},
    {"env", FIELD_BOOLEAN, AT(env), .help = NULL},
    {"stdin", FIELD_BOOLEAN, AT(input), .help = NULL},
    {"signal", FIELD_INTEGER, AT(signal), 1, NSIG - 1, .help = NULL},
    {"olderThan", FIELD_DURATION, AT(older_than), .help = NULL},
    {"path", FIELD_TEXT, AT(path), 1, PATH_MAX - 8, .help = NULL},
    {"user", FIELD_TEXT, AT(user), 1, 255, .help = NULL},
    {"owner", FIELD_TEXT, AT(owner), 1, 255, .help = NULL},
    {"node", FIELD_TEXT, AT(node), 1, 255, .help = NULL},
    {"table", FIELD_DATA, AT(table), 0, LARGEST_CRONTAB, .help = NULL},
    {"scheduled", FIELD_BOOLEAN, AT(scheduled), .help = NULL},
    {"settings", FIELD_OBJECT, AT(settings), .help = NULL},
    {"defaults", FIELD_OBJECT, AT(defaults), .help = NULL},
    {"jobs", FIELD_ARRAY, AT(jobs), .help = NULL},
    {0},
};

static const request_form FORMS[] = {
    {"submit", "token caller hold", true},
    {"batch", "!jobs batch defaults token caller hold feed check", false},
    {"get", "!id env stdin hold", false},
    {"show", "!id env stdin hold", false},
    {"list", "pool state name batch limit before", false},
    {"select", "pool state name batch scheduled hold", false},
    {"tally", "!ids", false},
    {"batch.list", "limit", false},
    {"wait", "id ids timeout caller hold cancelOnFailure", false},
    {"logs", "!id attempt stream offset tail wait hold", false},
    {"cancel", "id ids unstarted", false},
    {"retry", "id ids token", false},
    {"signal", "!id !signal token", false},
    {"clean", "pool state name batch olderThan", false},
    {"events", "pool", false},
    {"stats", "pool", false},
    {"metrics", "", false},
    {"pool.list", "", false},
    {"pool.show", "pool", false},
    {"pool.set", "pool !settings", false},
    {"pool.reset", "pool", false},
    {"pool.pause", "pool", false},
    {"pool.resume", "pool", false},
    {"pool.prestart", "pool", false},
    {"pool.shutdown", "pool now", false},
    {"pool.start", "pool", false},
    {"pool.delete", "!pool", false},
    {"schedule.add", "!name token", true},
    {"schedule.list", "", false},
    {"schedule.show", "!name owner", false},
    {"schedule.pause", "!name token owner", false},
    {"schedule.resume", "!name token owner", false},
    {"schedule.run", "!name token owner", false},
    {"schedule.remove", "!name token owner", false},
    {"crontab.get", "user", false},
    {"crontab.set", "user !table", false},
    {"crontab.remove", "user", false},
    {"reload", "", false},
    {"shutdown", "now", false},
    {"backup", "!path", false},
    {"health", "", false},
    {"daemon.show", "", false},
    {"node.list", "", false},
    {"node.drain", "node", false},
    {"node.resume", "node", false},
    {"node.remove", "!node token", false},
};

const request_form *request_find_form(const json_t *request, problem *why) {
    const char *name = json_string_value(json_object_get(request, "op"));
    if (!name) {
        problem_set(why, PROBLEM_BAD_REQUEST, "a request needs an op, as in {\"op\":\"stats\"}");
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(FORMS); i++)
        if (strcmp(FORMS[i].name, name) == 0)
            return &FORMS[i];
    text_suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT_OF(FORMS); i++)
        text_suggest(&suggestion, FORMS[i].name);
    problem_set(why, PROBLEM_BAD_REQUEST, "unknown op \"%.80s\"; the nearest is \"%s\"", name, suggestion.nearest);
    return NULL;
}

static bool take_fields(const request_form *form, json_t *request, request_arguments *arguments, problem *why) {
    char names[128];
    snprintf(names, sizeof names, "%s", form->fields);
    char *rest = names;
    const char *missing = NULL;
    for (char *name; (name = strtok_r(rest, " ", &rest));) {
        bool is_required = *name == '!';
        name += is_required;
        const field *entry = field_find(ARGUMENT_FIELDS, name);
        const json_t *value = json_object_get(request, name);
        if (value && !field_parse(entry, arguments, value, why))
            return false;
        if (is_required && !field_is_set(entry, arguments))
            missing = entry->name;
        json_object_del(request, name);
    }
    json_object_del(request, "op");
    if (json_object_size(request) && !form->takes_job_fields)
        return FAIL_BAD(why, "%s takes no field \"%.80s\"", form->name,
                        json_object_iter_key(json_object_iter(request)));
    return !missing || FAIL_BAD(why, "%s needs the field %s", form->name, missing);
}

bool request_take_arguments(const request_form *form, json_t *request, request_arguments *arguments, id_set *ids,
                            problem *why) {
    if (!take_fields(form, request, arguments, why))
        return false;
    if (strstr(form->fields, "id ids") && (arguments->id == UNSET) == !arguments->ids)
        return FAIL_BAD(why, "%s needs either id or ids", form->name);
    if (json_array_size(arguments->jobs) > MOST_JOBS_IN_A_REQUEST)
        return FAIL(why, PROBLEM_TOO_LARGE,
                    "one request may hold at most %d jobs; send several with the same batch name",
                    MOST_JOBS_IN_A_REQUEST);
    if (arguments->id != UNSET)
        id_set_add(ids, arguments->id);
    return !arguments->ids || id_set_from_json(ids, arguments->ids) ||
           FAIL_BAD(why, "ids: must hold job ids and [first, last] pairs");
}
