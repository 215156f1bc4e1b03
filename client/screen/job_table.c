#include "client/screen/job_table.h"

#include "client/screen/table.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"
#include "proto/job_state.h"

#include <sys/param.h>

void describe_local_time(buffer *out, int64_t time, bool in_full) {
    if (time == UNSET)
        return;
    struct tm then;
    struct tm today;
    localtime_r(&(time_t){time / 1000}, &then);
    localtime_r(&(time_t){clock_wall_ms() / 1000}, &today);
    bool is_today = then.tm_year == today.tm_year && then.tm_yday == today.tm_yday;
    char *end = buffer_reserve(out, 64);
    if (in_full)
        buffer_advance(out, strftime(end, 64, "%F %T %Z", &then));
    else if (then.tm_year != today.tm_year)
        buffer_advance(out, strftime(end, 64, "%F %R", &then));
    else
        buffer_advance(out, is_today ? strftime(end, 64, "%T", &then) : strftime(end, 64, "%b %d %R", &then));
}

void describe_due_time(buffer *out, int64_t time) {
    struct tm then;
    describe_local_time(out, time, false);
    if (time != UNSET && localtime_r(&(time_t){time / 1000}, &then))
        buffer_format(out, " %s", then.tm_zone);
}

void describe_run_time(buffer *out, const json_t *job) {
    int64_t started = time_at(job, "startedAt");
    if (started != UNSET && job_state_from_name(text_at(job, "state")) != JOB_INTERRUPTED)
        buffer_add_text(
            out, units_format_duration(MAX(0, value_or(time_at(job, "finishedAt"), clock_wall_ms()) - started)).text);
}

bool job_table_is_paused(const json_t *job) {
    return is_true_at(job, "paused") && !job_state_has_ended(job_state_from_name(text_at(job, "state")));
}

static void add_row(table *rows, const json_t *job, bool shows_user) {
    const char *state = text_at(job, "state");
    describe_value(table_add(rows, PLAIN), json_object_get(job, "id"));
    buffer_format(table_add(rows, colour_of_state(state)), job_table_is_paused(job) ? "%s, paused" : "%s", state);
    buffer *exit = table_add(rows, PLAIN);
    const char *signal_name = sigabbrev_np((int)integer_at(job, "signal"));
    if (integer_at(job, "signal") && signal_name)
        buffer_add_text(exit, signal_name);
    else
        describe_value(exit, json_object_get(job, "exitCode"));
    describe_value(table_add(rows, PLAIN), json_object_get(job, "pool"));
    describe_value(table_add(rows, PLAIN), json_object_get(job, "node"));
    describe_value(table_add(rows, PLAIN), shows_user ? json_object_get(job, "user") : NULL);
    describe_local_time(table_add(rows, PLAIN), time_at(job, "startedAt"), false);
    describe_run_time(table_add(rows, PLAIN), job);
    describe_value(table_add(rows, PLAIN), json_object_get(job, "batch"));
    describe_value(table_add(rows, PLAIN), json_object_get(job, "name"));
    describe_program(table_add(rows, PLAIN), job);
}

bool job_table_has_several_users(const json_t *jobs) {
    for (size_t i = 1; i < json_array_size(jobs); i++)
        if (strcmp(text_at(json_array_get(jobs, i), "user"), text_at(json_array_get(jobs, 0), "user")) != 0)
            return true;
    return false;
}

void job_table_print(const json_t *jobs) {
    static const table_column columns[] = {{"ID", true, 0},       {"STATE", false, 0},   {"EXIT", true, 0},
                                           {"POOL", false, 3},    {"NODE", false, 2},    {"USER", false, 2},
                                           {"STARTED", false, 5}, {"TIME", true, 1},     {"BATCH", false, 6},
                                           {"NAME", false, 4},    {"COMMAND", false, 0}, {0}};
    size_t count = json_array_size(jobs);
    bool shows_user = job_table_has_several_users(jobs);
    table rows = {.columns = columns};
    while (count--) /* the newest end up nearest to the prompt */
        add_row(&rows, json_array_get(jobs, count), shows_user);
    table_print(&rows);
}
