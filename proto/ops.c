#include "proto/ops.h"

#include "proto/base/text.h"

#define NAMES(...) ((const char *const[]){__VA_ARGS__, NULL})
#define NEEDS(...) .required = NAMES(__VA_ARGS__)
#define TAKES(...) .optional = NAMES(__VA_ARGS__)
#define FILTERS "pool", "state", "name", "batch", "schedule", "user", "since", "until", "grep", "allUsers"
#define ID_OR_IDS .either = NAMES("id", "ids")
#define OR_FILTERS(states) ID_OR_IDS, .filters = NAMES(FILTERS), .usual_states = (states)
#define UNFINISHED "waiting,queued,running"
#define UNSUCCESSFUL "failed,timedOut,cancelled,discarded,skipped,interrupted"
#define NO_CRONTABS .instead_in_cluster = "use `schedule add`, or one node's own daemon"

const op_form OPS[] = {
    {"submit", FOR_USERS, TAKES("token", "caller", "hold", "batch"), .takes_job_fields = true},
    {"batch", FOR_USERS, NEEDS("jobs"),
     TAKES("batch", "defaults", "token", "caller", "hold", "feed", "check", "maxRunning", "startInterval", "failFast",
           "notify", "notifyOn", "more")},
    {"get", FOR_READERS, NEEDS("id"), TAKES("env", "stdin", "hold", "usage")},
    {"show", FOR_READERS, NEEDS("id"), TAKES("env", "stdin", "hold", "usage")},
    {"list", FOR_READERS, TAKES(FILTERS, "limit", "before", "ids")},
    {"queue", FOR_USERS, TAKES(FILTERS, "limit", "ids")},
    {"failures", FOR_USERS, TAKES("limit")},
    {"resources", FOR_USERS, TAKES("wait")},
    {"select", FOR_READERS, TAKES(FILTERS, "scheduled", "hold", "ids", "olderThan")},
    {"tally", FOR_READERS, NEEDS("ids")},
    {"batch.list", FOR_USERS, TAKES("limit")},
    {"batch.set", FOR_USERS, NEEDS("batch", "settings"), TAKES("user", "more")},
    {"wait", FOR_USERS, OR_FILTERS(NULL), TAKES("timeout", "caller", "hold", "cancelOnFailure")},
    {"logs", FOR_READERS, NEEDS("id"), TAKES("attempt", "stream", "offset", "tail", "newest", "wait", "hold")},
    {"outputs", FOR_READERS, NEEDS("ids")},
    {"cancel", FOR_USERS, OR_FILTERS(UNFINISHED), TAKES("unstarted")},
    {"retry", FOR_USERS, OR_FILTERS(UNSUCCESSFUL), TAKES("token")},
    {"update", FOR_USERS, NEEDS("set"), OR_FILTERS("waiting,queued," UNSUCCESSFUL), TAKES("token")},
    {"pause", FOR_USERS, OR_FILTERS(UNFINISHED), TAKES("token")},
    {"resume", FOR_USERS, OR_FILTERS(UNFINISHED), TAKES("token")},
    {"first", FOR_USERS, OR_FILTERS("waiting,queued"), TAKES("token")},
    {"signal", FOR_USERS, NEEDS("id", "signal"), TAKES("token")},
    {"clean", FOR_USERS, TAKES(FILTERS, "olderThan", "ids")},
    {"notify", FOR_USERS, NEEDS("target"), TAKES("token", "hold", "message"), .takes_job_fields = true},
    {"events", FOR_USERS, TAKES("pool")},
    {"stats", FOR_USERS, TAKES("pool")},
    {"metrics", .access = FOR_USERS},
    {"pool.list", .access = FOR_USERS},
    {"pool.show", FOR_USERS, TAKES("pool")},
    {"pool.set", FOR_OWNER, NEEDS("settings"), TAKES("pool", "create")},
    {"pool.reset", FOR_OWNER, TAKES("pool")},
    {"pool.pause", FOR_OWNER, TAKES("pool")},
    {"pool.resume", FOR_OWNER, TAKES("pool")},
    {"pool.prestart", FOR_OWNER, TAKES("pool")},
    {"pool.shutdown", FOR_OWNER, TAKES("pool", "now")},
    {"pool.start", FOR_OWNER, TAKES("pool")},
    {"pool.delete", FOR_OWNER, NEEDS("pool")},
    {"schedule.add", FOR_USERS, NEEDS("name"), TAKES("token", "replace"), .takes_job_fields = true},
    {"schedule.list", .access = FOR_READERS},
    {"schedule.show", FOR_READERS, NEEDS("name"), TAKES("owner")},
    {"schedule.pause", FOR_USERS, NEEDS("name"), TAKES("token", "owner")},
    {"schedule.resume", FOR_USERS, NEEDS("name"), TAKES("token", "owner")},
    {"schedule.run", FOR_USERS, NEEDS("name"), TAKES("token", "owner")},
    {"schedule.remove", FOR_USERS, NEEDS("name"), TAKES("token", "owner")},
    {"crontab.get", FOR_ANYONE, TAKES("user"), NO_CRONTABS},
    {"crontab.set", FOR_ANYONE, NEEDS("table"), TAKES("user"), NO_CRONTABS},
    {"crontab.remove", FOR_ANYONE, TAKES("user"), NO_CRONTABS},
    {"reload", .access = FOR_OWNER},
    {"shutdown", FOR_OWNER, TAKES("now")},
    {"backup", FOR_OWNER, NEEDS("path"), .instead_in_cluster = "back up its database with pg_dump"},
    {"health", FOR_USERS, TAKES("check")},
    {"daemon.show", .access = FOR_OWNER},
    {"lease", FOR_OWNER, TAKES("endsAt")},
    {"node.list", .access = FOR_USERS},
    {"node.drain", FOR_OWNER, TAKES("node")},
    {"node.resume", FOR_OWNER, TAKES("node")},
    {"node.remove", FOR_OWNER, NEEDS("node"), TAKES("token")},
    {0},
};

const op_form *ops_find(const char *name) {
    for (const op_form *form = OPS; form->name; form++)
        if (strcmp(form->name, name) == 0)
            return form;
    return NULL;
}

const op_form *ops_find_form(const json_t *request, problem *why) {
    const char *name = json_string_value(json_object_get(request, "op"));
    if (!name) {
        problem_set(why, PROBLEM_BAD_REQUEST, "a request needs an op, as in {\"op\":\"stats\"}");
        return NULL;
    }
    const op_form *found = ops_find(name);
    if (found)
        return found;
    text_suggestion suggestion = {.word = name};
    for (const op_form *form = OPS; form->name; form++)
        text_suggest(&suggestion, form->name);
    problem_set(why, PROBLEM_BAD_REQUEST, "unknown op \"%.80s\"%s", name,
                text_suggestion_hint(&suggestion, "\"", "\"").text);
    return NULL;
}

bool ops_check_owner(const op_form *form, bool is_owner, const char *server, problem *why) {
    return is_owner || form->access != FOR_OWNER ||
           FAIL(why, PROBLEM_DENIED, "only the %s's owner may use %s", server, form->name);
}
