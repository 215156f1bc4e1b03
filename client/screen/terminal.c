#include "client/screen/terminal.h"

#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/job_state.h"
#include "proto/needs.h"

#include <inttypes.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <wchar.h>

int failure_status = 1;
const char *last_words;

static void say_formatted(const char *format, va_list arguments) {
    char message[4096];
    vsnprintf(message, sizeof message, format, arguments);
    buffer line = {0};
    text_escape(&line, message, strlen(message));
    fflush(stdout);
    fprintf(stderr, "jobctl: %s\n", line.data);
    buffer_free(&line);
}

void say(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_formatted(format, arguments);
    va_end(arguments);
}

void die_with(int status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    say_formatted(format, arguments);
    va_end(arguments);
    fputs(last_words ? last_words : "", stderr);
    _exit(status);
}

int terminal_width(FILE *stream) {
    struct winsize size;
    if (ioctl(fileno(stream), TIOCGWINSZ, &size) < 0)
        return 0;
    return size.ws_col ? size.ws_col : 80;
}

int terminal_measure(const char *text, int most, size_t *bytes) {
    int width = 0;
    size_t size = strlen(text);
    for (*bytes = 0; *bytes < size;) {
        uint32_t character;
        size_t length = text_decode(text + *bytes, size - *bytes, &character);
        int columns = wcwidth((wchar_t)character);
        columns = columns < 0 ? 1 : columns;
        if (width + columns > most)
            break;
        width += columns;
        *bytes += MAX(length, 1);
    }
    return width;
}

const char *terminal_colour(FILE *stream, colour chosen) {
    static const char *const sequences[] = {"\033[0m",  "\033[1m",  "\033[2m", "\033[31m",
                                            "\033[32m", "\033[33m", "\033[36m"};
    const char *refusal = getenv("NO_COLOR");
    const char *kind = getenv("TERM");
    bool wanted = !(refusal && *refusal) && !(kind && strcmp(kind, "dumb") == 0) && isatty(fileno(stream));
    return wanted ? sequences[chosen] : "";
}

colour colour_of_state(const char *state) {
    job_state known = job_state_from_name(state);
    if (known == JOB_SUCCEEDED || known == JOB_RUNNING)
        return known == JOB_RUNNING ? CYAN : GREEN;
    return job_state_in(known, FAILURE_STATES) ? RED : job_state_has_ended(known) ? YELLOW : PLAIN;
}

void describe_value(buffer *out, const json_t *value) {
    buffer bytes = {0};
    if (value && !json_is_null(value) && !text_from_json(value, &bytes))
        text_add_json(&bytes, value);
    text_escape(out, bytes.data, bytes.size);
    buffer_free(&bytes);
}

static void describe_list(buffer *out, const json_t *array, const char *separator) {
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

void print_json(const json_t *value) {
    /* Without escapes, JSON leaves some controls as they are, and a terminal would act on them. */
    size_t style = isatty(STDOUT_FILENO) ? JSON_ENSURE_ASCII : 0;
    json_dumpf(value, stdout, style | JSON_COMPACT | JSON_REAL_PRECISION(15));
    putchar('\n');
}

bool terminal_confirm(const char *question) {
    char answer[64];
    fprintf(stderr, "%s (y/n) ", question);
    return fgets(answer, sizeof answer, stdin) && (*answer == 'y' || *answer == 'Y');
}
