#include "proto/describe.h"

#include "proto/base/text.h"
#include "proto/job_state.h"
#include "proto/needs.h"

#include <inttypes.h>

void describe_value(buffer *out, const json_t *value) {
    buffer bytes = {0};
    if (value && !json_is_null(value) && !text_from_json(value, &bytes))
        text_add_json(&bytes, value);
    text_escape(out, bytes.data, bytes.size);
    buffer_free(&bytes);
}

void describe_list(buffer *out, const json_t *array, const char *separator) {
    for (size_t i = 0; i < json_array_size(array); i++) {
        buffer_add_text(out, i ? separator : "");
        describe_value(out, json_array_get(array, i));
    }
}

void describe_amount(buffer *out, const char *resource, const json_t *amount) {
    if (json_is_array(amount))
        describe_list(out, amount, ",");
    else if (json_is_integer(amount) && strcmp(resource, MEMORY) == 0)
        buffer_add_text(out, units_format_size(json_integer_value(amount)).text);
    else
        describe_value(out, amount);
}

void describe_use(buffer *out, const char *name, const json_t *resource) {
    const json_t *in_use = json_object_get(resource, "inUse");
    if (json_number_value(in_use) > 0)
        describe_amount(out, name, in_use);
    else
        buffer_add_text(out, "0");
    buffer_add_text(out, "/");
    describe_amount(out, name, json_object_get(resource, "total"));
}

void describe_needs(buffer *out, json_t *needs) {
    size_t start = out->size;
    const char *name;
    const json_t *amount;
    json_object_foreach (needs, name, amount) {
        buffer_format(out, "%s%s=%s", out->size > start ? " " : "", name, json_is_array(amount) ? "[" : "");
        describe_amount(out, name, amount);
        buffer_add_text(out, json_is_array(amount) ? "]" : "");
    }
}

void describe_field(buffer *out, const field *entry, const json_t *value) {
    if (json_is_number(value) && entry->kind == FIELD_DURATION)
        buffer_add_text(out, units_format_duration((int64_t)(json_number_value(value) * 1000)).text);
    else if (json_is_number(value) && entry->kind == FIELD_SIZE)
        buffer_add_text(out, units_format_size(json_integer_value(value)).text);
    else if (entry->kind == FIELD_NEEDS)
        describe_needs(out, (json_t *)value);
    else if (entry->kind == FIELD_LABELS)
        describe_list(out, value, ", ");
    else
        describe_value(out, value);
}

void describe_words_for_shell(buffer *out, const json_t *words) {
    static const char harmless[] = LETTERS_AND_DIGITS "_-+=:,./@%";
    size_t index;
    const json_t *argument;
    json_array_foreach (words, index, argument) {
        buffer word = {0};
        text_from_json(argument, &word);
        buffer_add_text(out, index ? " " : "");
        if (word.size && !word.data[strspn(word.data, harmless)])
            buffer_add_text(out, word.data);
        else
            text_shell_quote(out, word.size ? word.data : "");
        buffer_free(&word);
    }
}

void describe_program(buffer *out, const json_t *job) {
    describe_value(out, json_object_get(job, "command"));
    buffer line = {0};
    describe_words_for_shell(&line, json_object_get(job, "argv"));
    text_escape(out, line.data, line.size);
    buffer_free(&line);
}

void describe_outcome(buffer *out, const json_t *job) {
    const char *state = text_at(job, "state");
    const char *waiting_for = text_at(job, "waitingFor");
    int number = (int)integer_at(job, "signal");
    buffer_add_text(out, state);
    if (*waiting_for)
        buffer_format(out, " for %s",
                      strcmp(waiting_for, "jobs") == 0     ? "other jobs"
                      : strcmp(waiting_for, "resume") == 0 ? "`jobctl resume`"
                      : strcmp(waiting_for, "room") == 0   ? "room in its pool"
                                                           : "its time");
    if (is_true_at(job, "paused") && job_state_from_name(state) == JOB_RUNNING)
        buffer_add_text(out, ", but frozen");
    if (is_true_at(job, "unneeded"))
        buffer_add_text(out, ", since nothing failed");
    if (*text_at(job, "error")) {
        buffer_add_text(out, ": ");
        describe_value(out, json_object_get(job, "error"));
    } else if (is_true_at(job, "outOfMemory")) {
        int64_t limit = integer_at(json_object_get(job, "granted"), MEMORY);
        buffer_format(out, ": out of memory, at a peak of %s", units_format_size(integer_at(job, "maxRssBytes")).text);
        if (limit)
            buffer_format(out, "; its limit was %s", units_format_size(limit).text);
    } else if (job_state_from_name(state) == JOB_FAILED && number) {
        buffer_format(out, " by signal %d (%s)", number, strsignal(number));
    } else if (job_state_from_name(state) == JOB_FAILED) {
        buffer_format(out, " with exit code %" PRId64, integer_at(job, "exitCode"));
    }
}

void describe_notice(buffer *out, const json_t *notice) {
    int64_t attempts = integer_at(notice, "attempts");
    bool is_pending = has_text(notice, "state", "pending");
    bool is_given_up = has_text(notice, "state", "givenUp");
    buffer_format(out, "%s to ", text_at(notice, "event"));
    describe_value(out, json_object_get(notice, "target"));
    buffer_format(out, ": %s",
                  is_pending    ? "has not arrived yet"
                  : is_given_up ? "given up"
                                : text_at(notice, "state"));
    if ((is_pending || is_given_up) && attempts)
        buffer_format(out, ", after %" PRId64 " attempt%s; see `jobctl logs %" PRId64 "`", attempts,
                      attempts > 1 ? "s" : "", integer_at(notice, "id"));
}
