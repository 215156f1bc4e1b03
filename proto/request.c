#include "proto/request.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"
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
    {"newest", FIELD_SIZE, AT(newest), 1, LARGEST_OUTPUT_PIECE, IN_CLUSTER},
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
    {"schedule", FIELD_TEXT, AT(schedule), 1, LONGEST_LABEL, IN_CLUSTER},
    {"since", FIELD_TIME, AT(since), IN_CLUSTER},
    {"until", FIELD_TIME, AT(until), IN_CLUSTER},
    {"grep", FIELD_TEXT, AT(grep), 1, LONGEST_LABEL, IN_CLUSTER},
    {"allUsers", FIELD_BOOLEAN, AT(all_users), IN_CLUSTER},
    {"usage", FIELD_BOOLEAN, AT(usage), .help = NULL},
    {"set", FIELD_OBJECT, AT(set), IN_CLUSTER},
    {"path", FIELD_TEXT, AT(path), 1, PATH_MAX - 8, .help = NULL},
    {"user", FIELD_TEXT, AT(user), 1, 255, IN_CLUSTER},
    {"owner", FIELD_TEXT, AT(owner), 1, 255, IN_CLUSTER},
    {"node", FIELD_TEXT, AT(node), 1, 255, IN_CLUSTER},
    {"table", FIELD_DATA, AT(table), 0, LARGEST_CRONTAB, .help = NULL},
    {"scheduled", FIELD_BOOLEAN, AT(scheduled), IN_CLUSTER},
    {"settings", FIELD_OBJECT, AT(settings), IN_CLUSTER},
    {"defaults", FIELD_OBJECT, AT(defaults), IN_CLUSTER},
    {"jobs", FIELD_ARRAY, AT(jobs), IN_CLUSTER},
    {"more", FIELD_BOOLEAN, AT(more), IN_CLUSTER},
    {"replace", FIELD_BOOLEAN, AT(replace), IN_CLUSTER},
    {"create", FIELD_BOOLEAN, AT(create), .help = NULL},
    {"target", FIELD_TEXT, AT(target), 1, LONGEST_TARGET, IN_CLUSTER},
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

bool request_covers_all_users(const request_arguments *arguments, bool is_for_owner, bool is_for_own, bool *covers,
                              problem *why) {
    *covers = is_for_owner && (!is_for_own || arguments->user.data || arguments->all_users == true);
    return is_for_owner || arguments->all_users != true ||
           FAIL(why, PROBLEM_DENIED, "only the daemon's owner may name the jobs of all users");
}

bool request_take_batch_defaults(request_arguments *arguments, job_spec *defaults, problem *why) {
    if (!arguments->batch.data && batch_settings_are_set(&arguments->batch_settings))
        return FAIL_BAD(why, "maxRunning, startInterval and failFast are stored with a batch; name it in batch");
    if (arguments->defaults && !fields_parse(JOB_FIELDS, defaults, arguments->defaults, "field", why))
        return FAIL_AT(why, "defaults: ");
    if (defaults->notify.targets.data) {
        fields_copy_missing(NOTIFY_FIELDS, &arguments->notify, &defaults->notify);
        fields_free(NOTIFY_FIELDS, &defaults->notify);
    }
    return arguments->batch.data || !arguments->notify.targets.data ||
           FAIL_BAD(why, "notify is stored with a batch; name it in batch");
}

json_t *request_trial_as_job(const request_arguments *arguments, const json_t *fields, problem *why) {
    static const char *const taken[] = {"cwd", "env", "umask", "pool", "user", "key", "clusterJob"};
    json_t *job = json_pack("{sss[o]}", "command", "true", "notify",
                            text_to_json(arguments->target.data, arguments->target.size));
    json_t *rest = json_copy((json_t *)fields);
    for (size_t i = 0; i < COUNT_OF(taken); i++) {
        json_object_set(job, taken[i], json_object_get(rest, taken[i]));
        json_object_del(rest, taken[i]);
    }
    if (json_object_size(rest)) {
        problem_set(why, PROBLEM_BAD_REQUEST, "notify takes no field \"%.80s\"",
                    json_object_iter_key(json_object_iter(rest)));
        json_decref(job);
        job = NULL;
    }
    json_decref(rest);
    return job;
}

static bool take_form(const op_form *form, json_t *request, request_arguments *arguments, problem *why) {
    if (!take_fields(form->required, request, arguments, why) || !take_fields(form->either, request, arguments, why) ||
        !take_fields(form->optional, request, arguments, why) || !take_fields(form->filters, request, arguments, why))
        return false;
    json_object_del(request, "op");
    if (json_object_size(request) && !form->takes_job_fields)
        return FAIL_BAD(why, "%s takes no field \"%.80s\"", form->name,
                        json_object_iter_key(json_object_iter(request)));
    for (const char *const *name = form->required; name && *name; name++)
        if (!is_given(*name, arguments))
            return FAIL_BAD(why, "%s needs the field %s", form->name, *name);
    if (form->filters && arguments->id == UNSET && request_has_filter(arguments, false))
        return true;
    if (form->filters && request_has_filter(arguments, false))
        return FAIL_BAD(why, "%s takes filters with ids, and not with id", form->name);
    return !form->either || is_given(form->either[0], arguments) != is_given(form->either[1], arguments) ||
           FAIL_BAD(why, "%s needs either %s or %s%s", form->name, form->either[0], form->either[1],
                    form->filters ? ", or a filter" : "");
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
