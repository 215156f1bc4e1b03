#include "proto/request.h"

#include "proto/frame.h"
#include "proto/job_spec.h"

#include <limits.h>
#include <signal.h>

static const char *const STREAMS[] = {"stdout", "stderr", NULL};

#define AT(member) offsetof(request_arguments, member)
#define IN_CLUSTER .in_cluster = CLUSTER_QUEUE
const field ARGUMENT_FIELDS[] = {
    {"id", FIELD_INTEGER, AT(id), -LARGEST_ID, LARGEST_ID, IN_CLUSTER},
    {"ids", FIELD_ARRAY, AT(ids), IN_CLUSTER},
    {"token", FIELD_TEXT, AT(token), 1, LONGEST_LABEL, IN_CLUSTER},
    {"caller", FIELD_INTEGER, AT(caller), 1, LARGEST_ID, IN_CLUSTER},
    {"hold", FIELD_BOOLEAN, AT(hold), IN_CLUSTER},
    {"pool", FIELD_TEXT, AT(pool), 1, LONGEST_LABEL, IN_CLUSTER},
    {"state", FIELD_TEXT, AT(state), 1, LONGEST_LABEL, IN_CLUSTER},
    {"name", FIELD_TEXT, AT(name), 0, LONGEST_LABEL, IN_CLUSTER},
    {"batch", FIELD_TEXT, AT(batch), 1, 255, IN_CLUSTER},
    {"limit", FIELD_INTEGER, AT(limit), 0, LARGEST_ID, .may_be_unbounded = true, IN_CLUSTER},
    {"before", FIELD_INTEGER, AT(before), 0, LARGEST_ID, IN_CLUSTER},
    {"timeout", FIELD_DURATION, AT(timeout), .may_be_unbounded = true, IN_CLUSTER},
    {"attempt", FIELD_INTEGER, AT(attempt), 1, LARGEST_ID, IN_CLUSTER},
    {"stream", FIELD_CHOICE, AT(stream), .choices = STREAMS, IN_CLUSTER},
    {"offset", FIELD_INTEGER, AT(offset), 0, LARGEST_SIZE, IN_CLUSTER},
    {"tail", FIELD_SIZE, AT(tail), 1, LARGEST_SIZE, IN_CLUSTER},
    {"wait", FIELD_BOOLEAN, AT(wait), IN_CLUSTER},
    {"now", FIELD_BOOLEAN, AT(now), .help = NULL},
    {"unstarted", FIELD_BOOLEAN, AT(unstarted), IN_CLUSTER},
    {"feed", FIELD_BOOLEAN, AT(feed), IN_CLUSTER},
    {"check", FIELD_BOOLEAN, AT(check), IN_CLUSTER},
    {"cancelOnFailure", FIELD_BOOLEAN, AT(cancel_on_failure), IN_CLUSTER},
    {"env", FIELD_BOOLEAN, AT(env), IN_CLUSTER},
    {"stdin", FIELD_BOOLEAN, AT(input), IN_CLUSTER},
    {"signal", FIELD_INTEGER, AT(signal), 1, NSIG - 1, IN_CLUSTER},
    {"olderThan", FIELD_DURATION, AT(older_than), IN_CLUSTER},
    {"schedule", FIELD_TEXT, AT(schedule), 1, LONGEST_LABEL, .help = NULL},
    {"since", FIELD_TIME, AT(since), .help = NULL},
    {"until", FIELD_TIME, AT(until), .help = NULL},
    {"grep", FIELD_TEXT, AT(grep), 1, LONGEST_LABEL, .help = NULL},
    {"allUsers", FIELD_BOOLEAN, AT(all_users), .help = NULL},
    {"usage", FIELD_BOOLEAN, AT(usage), .help = NULL},
    {"set", FIELD_OBJECT, AT(set), .help = NULL},
    {"path", FIELD_TEXT, AT(path), 1, PATH_MAX - 8, .help = NULL},
    {"user", FIELD_TEXT, AT(user), 1, 255, .help = NULL},
    {"owner", FIELD_TEXT, AT(owner), 1, 255, IN_CLUSTER},
    {"node", FIELD_TEXT, AT(node), 1, 255, IN_CLUSTER},
    {"table", FIELD_DATA, AT(table), 0, LARGEST_CRONTAB, .help = NULL},
    {"scheduled", FIELD_BOOLEAN, AT(scheduled), IN_CLUSTER},
    {"settings", FIELD_OBJECT, AT(settings), .help = NULL},
    {"defaults", FIELD_OBJECT, AT(defaults), IN_CLUSTER},
    {"jobs", FIELD_ARRAY, AT(jobs), IN_CLUSTER},
    {"more", FIELD_BOOLEAN, AT(more), .help = NULL},
    {"replace", FIELD_BOOLEAN, AT(replace), .help = NULL},
    {"target", FIELD_TEXT, AT(target), 1, LONGEST_TARGET, .help = NULL},
    {"message", FIELD_OBJECT, AT(message), .help = NULL},
    {"endsAt", FIELD_INTEGER, AT(ends_at), 0, LARGEST_ID, .help = NULL},
    BATCH_FIELD_ROWS(AT(batch_settings)),
    NOTIFY_FIELD_ROWS(AT(notify)),
    {0},
};

static bool take_fields(const char *const *names, json_t *request, request_arguments *arguments, problem *why) {
    for (; names && *names; names++) {
        const json_t *value = json_object_get(request, *names);
        if (value && !field_parse(field_find(ARGUMENT_FIELDS, *names), arguments, value, why))
            return false;
        json_object_del(request, *names);
    }
    return true;
}

static bool is_given(const char *name, const request_arguments *arguments) {
    return field_is_set(field_find(ARGUMENT_FIELDS, name), arguments);
}

bool request_has_filter(const request_arguments *arguments, bool beyond_index) {
    return arguments->schedule.data || arguments->user.data || arguments->since != UNSET || arguments->until != UNSET ||
           arguments->grep.data ||
           (!beyond_index &&
            (arguments->pool.data || arguments->state.data || arguments->name.data || arguments->batch.data));
}

bool request_check_for_cluster(const op_form *form, const request_arguments *arguments, problem *why) {
    for (const char *const *name = form->only_in_daemon; name && *name; name++)
        if (is_given(*name, arguments))
            return FAIL_BAD(why, "%s: a cluster does not take this field for %s", *name, form->name);
    return fields_check_for_cluster(ARGUMENT_FIELDS, arguments, why);
}

static bool take_form(const op_form *form, json_t *request, request_arguments *arguments, problem *why) {
    if (!take_fields(form->required, request, arguments, why) || !take_fields(form->either, request, arguments, why) ||
        !take_fields(form->optional, request, arguments, why) ||
        !take_fields(form->only_in_daemon, request, arguments, why))
        return false;
    json_object_del(request, "op");
    if (json_object_size(request) && !form->takes_job_fields)
        return FAIL_BAD(why, "%s takes no field \"%.80s\"", form->name,
                        json_object_iter_key(json_object_iter(request)));
    for (const char *const *name = form->required; name && *name; name++)
        if (!is_given(*name, arguments))
            return FAIL_BAD(why, "%s needs the field %s", form->name, *name);
    if (form->filters_name_jobs && arguments->id == UNSET && request_has_filter(arguments, false))
        return true;
    if (form->filters_name_jobs && request_has_filter(arguments, false))
        return FAIL_BAD(why, "%s takes filters with ids, and not with id", form->name);
    return !form->either || is_given(form->either[0], arguments) != is_given(form->either[1], arguments) ||
           FAIL_BAD(why, "%s needs either %s or %s%s", form->name, form->either[0], form->either[1],
                    form->filters_name_jobs ? ", or a filter" : "");
}

bool request_take_arguments(const op_form *form, json_t *request, request_arguments *arguments, id_set *ids,
                            problem *why) {
    if (!take_form(form, request, arguments, why))
        return false;
    if (json_array_size(arguments->jobs) > MOST_JOBS_IN_A_REQUEST)
        return FAIL(why, PROBLEM_TOO_LARGE,
                    "one request may hold at most %d jobs; send several with the same batch name",
                    MOST_JOBS_IN_A_REQUEST);
    if (arguments->id != UNSET)
        id_set_add(ids, arguments->id);
    return !arguments->ids || id_set_from_json(ids, arguments->ids) ||
           FAIL_BAD(why, "ids: must hold job ids and [first, last] pairs");
}
