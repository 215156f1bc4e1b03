#include "client/screen/terminal.h"

#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/job_state.h"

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
