#include "daemon/model/notice_message.h"

#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/describe.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>

enum { MOST_LINES = 20, LONGEST_LINE = 500, LONGEST_QUOTE = 100, LONGEST_SUBJECT = 600, BYTES_IN_AN_ENCODED_WORD = 15 };

static void cut_to(buffer *text, size_t size) {
    if (text->size <= size)
        return;
    buffer_truncate(text, size);
    text_end_on_whole_character(text);
    buffer_add_text(text, "...");
}

/* Of a line that was rewritten with carriage returns, only its last state. */
static void add_line(buffer *out, const char *start, const char *end) {
    while (end > start && end[-1] == '\r')
        end--;
    const char *at = end;
    while (at > start && at[-1] != '\r')
        at--;
    buffer line = {0};
    text_escape_but_tabs(&line, at, (size_t)(end - at));
    cut_to(&line, LONGEST_LINE);
    buffer_format(out, "%s\n", line.size ? line.data : "");
    buffer_free(&line);
}

void notice_message_add_lines(buffer *out, const buffer *tail, bool is_cut) {
    if (!tail->size)
        return;
    const char *end = tail->data + tail->size - (tail->data[tail->size - 1] == '\n');
    const char *start = end;
    for (int lines = 0; lines < MOST_LINES; lines++) {
        const char *from = lines ? start - 1 : end;
        const char *newline = memrchr(tail->data, '\n', (size_t)(from - tail->data));
        start = newline ? newline + 1 : is_cut && lines ? start : tail->data;
        if (!newline)
            break;
    }
    for (const char *newline; (newline = memchr(start, '\n', (size_t)(end - start))); start = newline + 1)
        add_line(out, start, newline);
    add_line(out, start, end);
}

/* One sentence, in which only the label and the reason hold users' text. */
typedef struct {
    buffer before;
    buffer label;
    buffer after;
    const char *reason;
} headline;

static void add_result(buffer *out, const json_t *job) {
    job_state state = job_state_from_name(text_at(job, "state"));
    buffer_add_text(out, state == JOB_TIMED_OUT ? " timed out" : state <= JOB_FAILED ? " " : " was ");
    if (state != JOB_TIMED_OUT)
        describe_outcome(out, job);
}

static void describe_job(headline *out, const json_t *job) {
    buffer_format(&out->before, "job %" PRId64, integer_at(job, "id"));
    describe_value(&out->label, json_object_get(job, "name"));
    if (!out->label.size)
        describe_program(&out->label, job);
    add_result(&out->after, job);
}

static void describe_schedule(headline *out, const json_t *message) {
    const json_t *job = json_object_get(message, "job");
    int64_t count = integer_at(message, "count");
    buffer_add_text(&out->before, "schedule");
    describe_value(&out->label, json_object_get(message, "schedule"));
    if (has_text(message, "event", "recovery"))
        buffer_format(&out->after, " has succeeded again, after %" PRId64 " failure%s", count, count == 1 ? "" : "s");
    else if (job)
        add_result(&out->after, job);
    else if (is_true_at(message, "stopped"))
        buffer_add_text(&out->after, " cannot fire");
    else
        buffer_format(&out->after, count > 1 ? " missed %" PRId64 " runs since the last notice" : " missed a run",
                      count);
    if (job && count > 1 && has_text(message, "event", "failure"))
        buffer_format(&out->after, "; that makes %" PRId64 " failures since the last notice", count);
    if (job && is_true_at(message, "stopped"))
        buffer_add_text(&out->after, ", and is paused now");
    if (job)
        buffer_format(&out->after, " (job %" PRId64 ")", integer_at(job, "id"));
    out->reason = json_string_value(json_object_get(message, "reason"));
}

static void describe_batch(headline *out, const json_t *message) {
    buffer_add_text(&out->before, "batch");
    describe_value(&out->label, json_object_get(message, "batch"));
    buffer_add_text(&out->after, has_text(message, "event", "failure") ? " failed" : " succeeded");
    const char *separator = ":";
    for (int state = JOB_SUCCEEDED; state < JOB_STATE_COUNT; state++) {
        int64_t count = integer_at(json_object_get(message, "counts"), JOB_STATE_NAMES[state]);
        if (count)
            buffer_format(&out->after, "%s %" PRId64 " %s", separator, count,
                          state == JOB_TIMED_OUT ? "timed out" : JOB_STATE_NAMES[state]);
        separator = count ? "," : separator;
    }
}

/* Slack reads the first three as markup, and the last would end a stretch of code. Within code, Mattermost takes
 * nothing for a mention or a link. */
static void add_for_chat(buffer *out, const char *text) {
    static const char *const replacements[] = {"&amp;", "&lt;", "&gt;", "'"};
    static const char special[] = "&<>`";
    for (; text && *text; text++) {
        const char *found = strchr(special, *text);
        buffer_add(out, found ? replacements[found - special] : text,
                   found ? strlen(replacements[found - special]) : 1);
    }
}

static void add_as_code(buffer *out, const char *separator, const char *text) {
    if (!text || !*text)
        return;
    buffer_format(out, "%s`", separator);
    add_for_chat(out, text);
    buffer_add_text(out, "`");
}

static void add_chat_text(buffer *out, const json_t *message, const headline *said) {
    add_for_chat(out, said->before.data);
    add_as_code(out, " ", said->label.data);
    add_for_chat(out, said->after.data);
    add_as_code(out, ": ", said->reason);
    if (!has_text(message, "event", "failure") || !*text_at(message, "output"))
        return;
    buffer_add_text(out, "\n```\n");
    add_for_chat(out, text_at(message, "output"));
    buffer_add_text(out, "```");
}

void notice_message_complete(json_t *message) {
    headline said = {0};
    describe_value(&said.before, json_object_get(message, "host"));
    buffer_add_text(&said.before, ": ");
    if (json_object_get(message, "schedule"))
        describe_schedule(&said, message);
    else if (json_object_get(message, "job"))
        describe_job(&said, json_object_get(message, "job"));
    else if (json_object_get(message, "batch"))
        describe_batch(&said, message);
    else
        buffer_add_text(&said.before, "this is a trial of jobd's notices");
    cut_to(&said.label, LONGEST_QUOTE);
    buffer text = {0};
    add_chat_text(&text, message, &said);
    if (said.label.size)
        buffer_format(&said.before, " \"%s\"", said.label.data);
    buffer_add(&said.before, said.after.data, said.after.size);
    if (said.reason)
        buffer_format(&said.before, ": %s", said.reason);
    cut_to(&said.before, LONGEST_SUBJECT);
    json_object_set_new(message, "subject", text_to_json_escaped(said.before.data));
    json_object_set_new(message, "text", text_to_json_escaped(text.data));
    buffer_free(&text);
    buffer_free(&said.before);
    buffer_free(&said.label);
    buffer_free(&said.after);
}

/* By RFC 2047, unless it is ASCII that no reader would take for being encoded. */
static void add_header_text(buffer *out, const char *text) {
    const char *at = text;
    while (*at >= ' ' && *at <= '~' && strncmp(at, "=?", 2) != 0)
        at++;
    if (!*at) {
        buffer_format(out, " %s\n", text);
        return;
    }
    for (at = text; *at; buffer_add_text(out, "?=\n")) {
        buffer_add_text(out, " =?UTF-8?Q?");
        for (int count = 0; *at && (count < BYTES_IN_AN_ENCODED_WORD || (*at & 0xc0) == 0x80); count++, at++)
            buffer_format(out, strchr(LETTERS_AND_DIGITS, *at) ? "%c" : "=%02X", (unsigned char)*at);
    }
}

static void add_details(buffer *out, const json_t *message) {
    static const char *const names[] = {"user", "pool", "cwd", "dueAt", "startedAt", "finishedAt", "reason"};
    const json_t *job = json_object_get(message, "job");
    buffer value = {0};
    describe_program(&value, job ? job : message);
    for (size_t i = 0; i <= COUNT_OF(names); i++) {
        if (i)
            describe_value(&value, json_object_get(job ? job : message, names[i - 1]));
        cut_to(&value, LONGEST_LINE);
        if (value.size)
            buffer_format(out, "%-11s %s\n", i ? names[i - 1] : "command", value.data);
        buffer_truncate(&value, 0);
    }
    buffer_free(&value);
}

void notice_message_add_mail(buffer *out, const json_t *message, const char *addresses) {
    const json_t *job = json_object_get(message, "job");
    buffer_format(out, "To: %s\nSubject:", addresses);
    add_header_text(out, text_at(message, "subject"));
    buffer_format(out,
                  "MIME-Version: 1.0\nContent-Type: text/plain; charset=UTF-8\nContent-Transfer-Encoding: 8bit\n"
                  "Auto-Submitted: auto-generated\nX-Jobd-Notice-Id: %s\nX-Jobd-Event: %s\n",
                  text_at(message, "id"), text_at(message, "event"));
    if (json_object_get(message, "schedule"))
        buffer_format(out, "X-Jobd-Schedule: %s\n", text_at(message, "schedule"));
    if (job)
        buffer_format(out, "X-Jobd-Job-Id: %" PRId64 "\nX-Jobd-State: %s\n", integer_at(job, "id"),
                      text_at(job, "state"));
    buffer_format(out, "\n%s\n\n", text_at(message, "subject"));
    add_details(out, message);
    if (*text_at(message, "output"))
        buffer_format(out, "\nThe last lines of %s:\n\n%s", job ? "its output" : "the last job that failed",
                      text_at(message, "output"));
}

static void add_curl_option(buffer *out, const char *name, const char *value) {
    buffer_format(out, "%s = \"", name);
    for (; *value; value++) {
        buffer_add_text(out, *value == '"' || *value == '\\' ? "\\" : "");
        buffer_add(out, value, 1);
    }
    buffer_add_text(out, "\"\n");
}

void notice_message_add_post(buffer *out, const json_t *message, const char *url) {
    /* A redirect would otherwise count as arrival, or be followed without the message. */
    buffer_add_text(out, "silent\nshow-error\nfail\ngloboff\nlocation\npost301\npost302\nmax-redirs = 5\n"
                         "proto = \"=http,https\"\noutput = /dev/null\nheader = \"Content-Type: application/json\"\n");
    add_curl_option(out, "url", url);
    buffer text = {0};
    text_add_json(&text, message);
    add_curl_option(out, "data-raw", text.data);
    buffer_free(&text);
}

static void set_variable(buffer *environment, const char *name, const json_t *value) {
    buffer assignment = {0};
    buffer_format(&assignment, "JOBD_%s=", name);
    if (json_is_integer(value))
        text_add_json(&assignment, value);
    else if (value)
        text_from_json(value, &assignment);
    environment_set(environment, assignment.data);
    buffer_free(&assignment);
}

void notice_message_set_variables(buffer *environment, const json_t *message) {
    static const char *const of_message[][2] = {{"NOTICE_ID", "id"}, {"EVENT", "event"}, {"SUBJECT", "subject"},
                                                {"TEXT", "text"},    {"HOST", "host"},   {"SCHEDULE", "schedule"},
                                                {"COUNT", "count"}};
    static const char *const of_job[][2] = {{"JOB_ID", "id"},       {"NAME", "name"},          {"STATE", "state"},
                                            {"ATTEMPT", "attempt"}, {"EXIT_CODE", "exitCode"}, {"SIGNAL", "signal"}};
    const json_t *job = json_object_get(message, "job");
    for (size_t i = 0; i < COUNT_OF(of_message); i++)
        set_variable(environment, of_message[i][0], json_object_get(message, of_message[i][1]));
    for (size_t i = 0; i < COUNT_OF(of_job); i++)
        set_variable(environment, of_job[i][0], json_object_get(job, of_job[i][1]));
    set_variable(environment, "BATCH", json_object_get(job ? job : message, "batch"));
}
