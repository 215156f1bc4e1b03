#include "client/set_wait.h"

#include "client/leftovers.h"
#include "client/progress.h"
#include "client/screen/terminal.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>

enum { REDRAW_MS = 100, MOST_FAILURES_LISTED = 20, LONGEST_COMMAND_SHOWN = 100 };

typedef struct {
    const set_wait *plan;
    daemon_link helper; /* for what is answered at once */
    ordered_output printer;
    progress bar;
    bool shows_bar;
    int64_t next_draw_at;
} waiting;

static void draw_bar(waiting *self) {
    int64_t asked_at = clock_steady_ms();
    json_t *reply =
        link_call(&self->helper, json_pack("{ssso}", "op", "tally", "ids", id_set_to_json(self->plan->ids)));
    const json_t *counts = json_object_get(reply, "counts");
    if (!self->bar.total)
        self->bar = (progress){id_set_size(self->plan->ids), asked_at, progress_count(counts, ENDED_STATES)};
    progress_draw(&self->bar, counts);
    json_decref(reply);
    /* Counting a huge batch takes the daemon a while, which must stay a small part of its time. */
    int64_t now = clock_steady_ms();
    self->next_draw_at = now + MAX(REDRAW_MS, 20 * (now - asked_at));
}

static json_t *await_end(waiting *self, daemon_link *jobd) {
    json_t *ended = NULL;
    while (!ended || !ordered_output_is_done(&self->printer)) {
        if (self->shows_bar && clock_steady_ms() >= self->next_draw_at)
            draw_bar(self);
        int64_t ask_at = ordered_output_ask(&self->printer, ended);
        int64_t wake_at = MIN(ask_at, self->shows_bar ? self->next_draw_at : UNBOUNDED);
        int timeout = wake_at == UNBOUNDED ? -1 : (int)MAX(0, wake_at - clock_steady_ms());
        json_t *reply;
        daemon_link *source = link_await((daemon_link *[]){jobd, &self->printer.link}, 2, timeout, false, &reply);
        if (source == jobd) {
            progress_erase();
            self->shows_bar = false;
            ended = link_expect(reply);
        } else if (source) {
            ordered_output_take(&self->printer, reply, &self->helper);
        }
    }
    return ended;
}

static void list_failure(const json_t *job) {
    buffer line = {0};
    describe_program(&line, job);
    if (line.size > LONGEST_COMMAND_SHOWN) {
        size_t length = LONGEST_COMMAND_SHOWN;
        while ((line.data[length] & 0xc0) == 0x80)
            length--;
        buffer_truncate(&line, length);
        buffer_add_text(&line, "…");
    }
    buffer outcome = {0};
    describe_outcome(&outcome, job);
    fprintf(stderr, "  job %" PRId64 " %s%s%s: %s\n", integer_at(job, "id"),
            terminal_colour(stderr, colour_of_state(text_at(job, "state"))), outcome.data,
            terminal_colour(stderr, PLAIN), line.data);
    buffer_free(&outcome);
    buffer_free(&line);
}

static void list_failures(waiting *self, const json_t *reply) {
    int64_t failures = progress_count(json_object_get(reply, "counts"), FAILURE_STATES);
    int64_t left = MIN(failures, MOST_FAILURES_LISTED);
    id_set failed = {0};
    id_set_from_json(&failed, json_object_get(reply, "failed"));
    ID_SET_EACH (id, &failed) {
        if (left-- <= 0)
            break;
        json_t *answer = link_call(&self->helper, json_pack("{sssI}", "op", "get", "id", (json_int_t)id));
        list_failure(json_object_get(answer, "job"));
        json_decref(answer);
    }
    id_set_free(&failed);
    if (failures > MOST_FAILURES_LISTED)
        fprintf(stderr, "  and %" PRId64 " more\n", failures - MOST_FAILURES_LISTED);
}

static int64_t count_unneeded(const json_t *reply) {
    id_set unneeded = {0};
    id_set_from_json(&unneeded, json_object_get(reply, "unneeded"));
    int64_t count = id_set_size(&unneeded);
    id_set_free(&unneeded);
    return count;
}

static void summarise(waiting *self, const json_t *reply, int64_t took_ms) {
    const json_t *counts = json_object_get(reply, "counts");
    buffer line = {0};
    buffer_format(&line, "%" PRId64 " of %" PRId64 " jobs succeeded", integer_at(counts, "succeeded"),
                  id_set_size(self->plan->ids));
    for (int state = JOB_FAILED; state < JOB_STATE_COUNT; state++)
        if (integer_at(counts, JOB_STATE_NAMES[state]))
            buffer_format(&line, ", %" PRId64 " %s", integer_at(counts, JOB_STATE_NAMES[state]),
                          JOB_STATE_NAMES[state]);
    if (count_unneeded(reply))
        buffer_format(&line, "; %" PRId64 " of the skipped were only for a failure", count_unneeded(reply));
    say("%s (%s)", line.data, units_format_duration(took_ms).text);
    buffer_free(&line);
    list_failures(self, reply);
}

static void warn_of_leftovers(const json_t *reply) {
    id_set ids = {0};
    id_set_from_json(&ids, json_object_get(reply, "withLeftoversKilled"));
    char others[48] = "";
    if (id_set_size(&ids) > 1)
        snprintf(others, sizeof others, " and %" PRId64 " more", id_set_size(&ids) - 1);
    if (ids.count)
        say("warning: background processes of job %" PRId64 "%s were stopped at the job's end; " LEFTOVERS_REMEDY,
            ids.ranges->first, others);
    id_set_free(&ids);
}

int set_wait_run(const set_wait *plan, daemon_link *jobd) {
    int64_t started_at = clock_steady_ms();
    bool is_watched = terminal_width(stderr) > 0;
    waiting self = {
        .plan = plan, .printer.order = plan->printed, .shows_bar = is_watched, .next_draw_at = started_at + REDRAW_MS};
    json_t *request =
        json_pack("{sssosbsbso}", "op", "wait", "ids", id_set_to_json(plan->ids), "hold", true, "cancelOnFailure",
                  plan->fails_fast, "timeout", field_number_to_json(FIELD_DURATION, plan->timeout));
    link_add_caller(request);
    link_send(jobd, request);
    json_t *reply = await_end(&self, jobd);
    bool all_succeeded =
        integer_at(json_object_get(reply, "counts"), "succeeded") + count_unneeded(reply) == id_set_size(plan->ids);
    if (plan->prints_json)
        print_json(reply);
    if (!all_succeeded || is_watched)
        summarise(&self, reply, clock_steady_ms() - started_at);
    if (!all_succeeded && plan->batch) {
        buffer name = {0};
        text_shell_quote(&name, plan->batch);
        say("`jobctl logs ID` shows a job's output, and `jobctl retry --batch %s` runs these again", name.data);
        buffer_free(&name);
    }
    warn_of_leftovers(reply);
    json_decref(reply);
    link_close(&self.helper);
    link_close(&self.printer.link);
    return !all_succeeded;
}
