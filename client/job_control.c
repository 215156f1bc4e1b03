#include "client/job_control.h"

#include "client/screen/terminal.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>

enum { JOBS_A_REQUEST = 2000, MOST_REFUSALS_SHOWN = 20 };

/* Children are cancelled before their parents, so that they are not skipped; and what `first` moves last ends up in
 * front. */
static bool goes_backwards(const char *op) {
    return strcmp(op, "cancel") == 0 || strcmp(op, "first") == 0;
}

/* Takes `jobs` over, as the member of this name. */
static json_t *request_for(const char *op, const char *member, json_t *jobs, json_t *changes) {
    json_t *request = json_pack("{sssosO*}", "op", op, member, jobs, "set", changes);
    link_add_token(request);
    return request;
}

int job_control_each(const invocation *command, daemon_link *jobd, const id_set *ids, const char *op, json_t *changes) {
    int status = 0;
    json_t *jobs = json_array();
    bool backwards = goes_backwards(op);
    for (size_t i = 0; i < ids->count; i++) {
        id_range range = ids->ranges[backwards ? ids->count - 1 - i : i];
        for (int64_t step = 0; step <= range.last - range.first; step++) {
            json_int_t id = backwards ? range.last - step : range.first + step;
            json_t *reply = link_try(jobd, request_for(op, "id", json_integer(id), changes));
            json_t *job = json_object_get(reply, "job");
            job_state state = job_state_from_name(text_at(job, "state"));
            if (!job) {
                say("%s", reply_error_message(reply));
                status = 1;
            } else if (strcmp(op, "cancel") == 0 && job_state_has_ended(state) && state != JOB_CANCELLED) {
                say("job %" PRId64 " had already ended as %s", (int64_t)id, text_at(job, "state"));
            }
            if (job)
                json_array_insert(jobs, backwards ? 0 : json_array_size(jobs), job);
            json_decref(reply);
        }
    }
    if (option_is_on(command, "json"))
        print_json(jobs);
    json_decref(jobs);
    return status;
}

/* Moves up to one request's worth of ids from either end of the set. */
static json_t *take_some(id_set *ids, bool from_end) {
    id_set some = {0};
    size_t used_up = 0;
    for (int64_t room = JOBS_A_REQUEST; room && used_up < ids->count;) {
        id_range *range = &ids->ranges[from_end ? ids->count - 1 - used_up : used_up];
        int64_t count = MIN(room, range->last - range->first + 1);
        int64_t first = from_end ? range->last - count + 1 : range->first;
        id_set_add_range(&some, first, first + count - 1);
        room -= count;
        range->first += from_end ? 0 : count;
        range->last -= from_end ? count : 0;
        used_up += range->first > range->last;
    }
    ids->count -= used_up;
    if (!from_end)
        memmove(ids->ranges, ids->ranges + used_up, ids->count * sizeof *ids->ranges);
    json_t *array = id_set_to_json(&some);
    id_set_free(&some);
    return array;
}

static int64_t size_of_set(const json_t *array) {
    id_set ids = {0};
    id_set_from_json(&ids, array);
    int64_t size = id_set_size(&ids);
    id_set_free(&ids);
    return size;
}

control_counts job_control_in_parts(daemon_link *jobd, id_set *ids, const char *op, const char *done, json_t *changes) {
    int64_t count = id_set_size(ids);
    int64_t refused = 0;
    while (ids->count) {
        json_t *part = take_some(ids, goes_backwards(op));
        int64_t size = size_of_set(part);
        json_t *reply = link_try(jobd, request_for(op, "ids", part, changes));
        if (strcmp(reply_error_code(reply), "conflict") == 0) { /* for every one of them */
            say("%s", reply_error_message(reply));
            refused += size;
        } else {
            link_expect(reply);
        }
        size_t index;
        const json_t *refusal;
        json_array_foreach (json_object_get(reply, "refused"), index, refusal)
            if (refused++ < MOST_REFUSALS_SHOWN)
                say("job %" PRId64 " was not %s: %s", integer_at(refusal, "id"), done, reply_error_message(refusal));
        if (is_true_at(reply, "unconfirmed"))
            say("the daemon was restarted meanwhile, and cannot tell of every job that was not %s", done);
        count -= strcmp(op, "retry") == 0 ? size_of_set(json_object_get(reply, "unneeded")) : 0;
        json_decref(reply);
    }
    return (control_counts){count - refused, refused};
}
