#include "daemon/cluster/filters.h"

#include "daemon/cluster/database.h"
#include "daemon/os/accounts.h"
#include "proto/base/text.h"
#include "proto/job_state.h"

static bool set_states(query *self, unsigned among) {
    const char *named = self->arguments.state.data ? self->arguments.state.data : self->form->usual_states;
    unsigned states = ALL_STATES;
    if (named && !job_states_parse(named, &states, &self->why))
        return false;
    buffer names = {0};
    for (int state = 0; state < JOB_STATE_COUNT; state++)
        if (job_state_in(state, states & among))
            buffer_format(&names, "%s%s", names.size ? "," : "", JOB_STATE_NAMES[state]);
    query_set(self, "states", json_sprintf("{%s}", names.size ? names.data : ""));
    buffer_free(&names);
    return (states & among) || FAIL_BAD(&self->why, "state: only jobs that have ended can be cleaned");
}

bool filters_describe(query *self, unsigned among, bool is_for_own) {
    const request_arguments *arguments = &self->arguments;
    bool covers_all;
    if (!request_covers_all_users(arguments, self->client->is_owner, is_for_own, &covers_all, &self->why))
        return false;
    if (!covers_all)
        query_set(self, "viewer", json_string(self->client->name.data));
    if (arguments->ids)
        query_set(self, "among", database_ranges(&self->ids));
    account found = {0};
    if (arguments->user.data && account_find_named(arguments->user.data, &found) == ACCOUNT_FOUND)
        query_set(self, "user", text_to_json_escaped(found.name));
    account_free(&found);
    if (arguments->grep.data) {
        buffer pattern = {0};
        text_add_pattern(&pattern, arguments->grep.data);
        query_set(self, "pattern", json_string(pattern.data));
        buffer_free(&pattern);
    }
    if (!set_states(self, among)) /* a daemon tells of an unknown pool first */
        query_set(self, "stateFault", problem_to_json(&self->why));
    return true;
}

void filters_replace_ids(query *self, const json_t *reply) {
    id_set_free(&self->ids);
    id_set_from_json(&self->ids, json_object_get(reply, "ids"));
    query_set(self, "ids", database_ranges(&self->ids));
}

bool filters_find_named_jobs(query *self) {
    if (!request_has_filter(&self->arguments, false))
        return true;
    json_t *reply = filters_describe(self, ALL_STATES, true) ? query_ask(self, "op_select") : NULL;
    filters_replace_ids(self, reply);
    json_decref(reply);
    return reply != NULL;
}
