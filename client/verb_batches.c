/* batches. */
#include "client/batch_options.h"
#include "client/progress.h"
#include "client/screen/table.h"
#include "client/verbs.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>

enum { BAR_WIDTH = 10 };

static void add_row(table *rows, const json_t *batch) {
    const json_t *counts = json_object_get(batch, "counts");
    int64_t total = progress_count(counts, ALL_STATES);
    int64_t ended = progress_count(counts, ENDED_STATES);
    int64_t failed = progress_count(counts, FAILURE_STATES);
    describe_value(table_add(rows, PLAIN), json_object_get(batch, "name"));
    buffer_format(table_add(rows, PLAIN), "%" PRId64 "/%" PRId64, ended, total);
    buffer_format(table_add(rows, failed ? RED : GREEN), "[%-*.*s]", BAR_WIDTH,
                  (int)(ended * BAR_WIDTH / MAX(total, 1)), "##########");
    buffer *states = table_add(rows, PLAIN);
    for (int state = 0; state < JOB_STATE_COUNT; state++)
        if (integer_at(counts, JOB_STATE_NAMES[state]))
            buffer_format(states, "%s%" PRId64 " %s", states->size ? ", " : "",
                          integer_at(counts, JOB_STATE_NAMES[state]), JOB_STATE_NAMES[state]);
    buffer settings = {0};
    batch_options_describe(&settings, batch);
    if (settings.size)
        buffer_format(states, " (%s)", settings.data);
    buffer_free(&settings);
    const json_t *notices = json_object_get(batch, "notices");
    if (notices) {
        buffer_add_text(states, "; ");
        describe_notice(states, json_array_get(notices, json_array_size(notices) - 1));
    }
}

int verb_batches(const invocation *command) {
    static daemon_link jobd;
    static const table_column columns[] = {
        {"BATCH", false, 0}, {"DONE", true, 0}, {"PROGRESS", false, 1}, {"JOBS", false, 0}, {0}};
    require_words(command, 0, 0);
    json_t *reply = link_call(
        &jobd, json_pack("{ssso}", "op", "batch.list", "limit",
                         field_number_to_json(FIELD_INTEGER, option_number(command, "limit", FIELD_INTEGER))));
    const json_t *batches = json_object_get(reply, "batches");
    table rows = {.columns = columns};
    if (option_is_on(command, "json")) {
        print_json(batches);
    } else if (json_array_size(batches)) {
        for (size_t i = json_array_size(batches); i--;)
            add_row(&rows, json_array_get(batches, i));
        table_print(&rows);
    } else {
        say("no batches");
    }
    json_decref(reply);
    return 0;
}
