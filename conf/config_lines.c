#include "conf/config_lines.h"

#include "proto/base/environment.h"
#include "proto/base/text.h"

#include <ctype.h>

enum { LONGEST_LINE = LONGEST_ARGUMENT + 256 };

static char *trim(char *text) {
    while (isspace((unsigned char)*text))
        text++;
    for (char *end = text + strlen(text); end > text && isspace((unsigned char)end[-1]);)
        *--end = '\0';
    return text;
}

static bool take_line(config_lines *self, problem *why) {
    const char *newline = memchr(self->rest, '\n', (size_t)(self->end - self->rest));
    size_t length = (size_t)((newline ? newline : self->end) - self->rest);
    self->number++;
    if (length > LONGEST_LINE)
        return FAIL_BAD(why, "the line is longer than 128 KiB");
    if (memchr(self->rest, 0, length))
        return FAIL_BAD(why, "the line holds a NUL; save the file as UTF-8, not UTF-16");
    buffer_truncate(&self->line, 0);
    buffer_add(&self->line, self->rest, length);
    self->rest += length + (newline != NULL);
    const char *last = self->line.data + strcspn(self->line.data, "\r");
    return !last[strspn(last, "\r \t")] ||
           FAIL_BAD(why, "a carriage return stands inside the line; save the file with LF or CRLF line ends");
}

static bool split_section(config_lines *self, char *header, problem *why) {
    char *close = strchr(header, ']');
    if (!close || !strchr("#;", *trim(close + 1)))
        return FAIL_BAD(why, "a section's line must look like [daemon] or [pool NAME]");
    *close = '\0';
    char *rest = trim(header + 1);
    self->key = strsep(&rest, " \t");
    self->value = rest ? trim(rest) : "";
    return true;
}

static bool split_setting(config_lines *self, char *line, problem *why) {
    if (!strpbrk(line, "=:"))
        return FAIL_BAD(why, "expected KEY = VALUE, not \"%.80s\"", line);
    self->key = trim(strsep(&line, "=:"));
    self->value = trim(line);
    return true;
}

config_item config_lines_next(config_lines *self, problem *why) {
    if (!self->number)
        self->rest += text_bom_length(self->rest, (size_t)(self->end - self->rest));
    while (self->rest < self->end) {
        if (!take_line(self, why))
            return CONFIG_ERROR;
        char *line = trim(self->line.data);
        if (strchr("#;", *line))
            continue;
        if (*line == '[')
            return split_section(self, line, why) ? CONFIG_SECTION : CONFIG_ERROR;
        return split_setting(self, line, why) ? CONFIG_SETTING : CONFIG_ERROR;
    }
    return CONFIG_END;
}

const char *config_lines_likely_slip(const char *value) {
    size_t length = strlen(value);
    if (strpbrk(value, "#;"))
        return "; a comment needs a line of its own";
    if (length > 1 && (*value == '"' || *value == '\'') && value[length - 1] == *value)
        return "; write the value without quotes";
    return text_note_no_break_space(value);
}
