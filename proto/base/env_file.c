#include "proto/base/env_file.h"

#include "proto/base/environment.h"
#include "proto/base/text.h"

#include <ctype.h>

#define BLANKS " \t\r"

static const char *skip_blanks(const char *at) {
    return at + strspn(at, BLANKS);
}

/* It may span lines. Within double quotes, a backslash protects what it does in a shell. */
static bool take_quoted(const char **at, buffer *out, problem *why) {
    char quote = **at;
    for (++*at; **at && **at != quote; ++*at) {
        const char *next = *at + 1;
        if ((**at == '\r' && *next == '\n') || (**at == '\\' && quote == '"' && *next && strchr("\"\\$`", *next)))
            ++*at;
        buffer_add(out, *at, 1);
    }
    if (!**at)
        return FAIL_BAD(why, "the quote is not closed");
    *at = skip_blanks(*at + 1);
    return strchr("#\n", **at) || FAIL_BAD(why, "text follows the closing quote");
}

static void take_unquoted(const char **at, buffer *out) {
    const char *start = *at;
    const char *end = start;
    for (; **at && **at != '\n' && !(**at == '#' && isblank((unsigned char)(*at)[-1])); ++*at)
        end = strchr(BLANKS, **at) ? end : *at + 1;
    buffer_add(out, start, (size_t)(end - start));
}

static bool take_assignment(const char **at, buffer *out, problem *why) {
    if (strncmp(*at, "export", 6) == 0 && isblank((unsigned char)(*at)[6]))
        *at = skip_blanks(*at + 6);
    size_t length = strspn(*at, LETTERS_AND_DIGITS "_.-");
    const char *equals = skip_blanks(*at + length);
    if (!length || *equals != '=')
        return FAIL_BAD(why, "expected NAME=VALUE");
    buffer_format(out, "%.*s=", (int)length, *at);
    *at = skip_blanks(equals + 1);
    if (**at == '"' || **at == '\'')
        return take_quoted(at, out, why);
    take_unquoted(at, out);
    return true;
}

static bool blame_line(const buffer *text, const char *at, problem *why) {
    int line = 1;
    for (const char *each = text->data; each < at; each++)
        line += *each == '\n';
    return FAIL_AT(why, "line %d: ", line);
}

bool env_file_parse(const buffer *text, buffer *environment, problem *why) {
    if (!text->size)
        return true;
    if (memchr(text->data, 0, text->size))
        return FAIL_BAD(why, "it holds a NUL; save the file as UTF-8, not UTF-16");
    for (const char *at = text->data; (at = strchr(at, '\r'));)
        if (*(at = skip_blanks(at)) && *at != '\n')
            return FAIL_BAD(why, "a carriage return stands inside a line; save the file with LF or CRLF line ends");
    int count = 0;
    for (const char *at = text->data + text_bom_length(text->data, text->size); *(at += strspn(at, BLANKS "\n"));
         at += strcspn(at, "\n")) {
        if (*at == '#')
            continue;
        const char *start = at;
        buffer assignment = {0};
        bool is_valid = take_assignment(&at, &assignment, why) &&
                        (assignment.size <= LONGEST_ARGUMENT || FAIL_BAD(why, "a variable may hold at most 128 KiB")) &&
                        (++count <= MOST_VARIABLES_IN_A_FILE ||
                         FAIL_BAD(why, "a file may set at most %d variables", MOST_VARIABLES_IN_A_FILE));
        if (is_valid)
            environment_set(environment, assignment.data);
        buffer_free(&assignment);
        if (!is_valid)
            return blame_line(text, start, why);
    }
    return true;
}
