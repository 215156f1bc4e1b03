#include "conf/crontab.h"

#include "conf/calendar/cron_expression.h"
#include "conf/calendar/time_zone.h"
#include "conf/crontab_options.h"
#include "conf/crontab_slips.h"
#include "proto/base/environment.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#define BLANKS " \t"

enum { MOST_JOBS = 10000, MOST_SETTINGS = 1000, MOST_NOTES = 100, MOST_TEXT = 16 * MIB, SETTING_OVERHEAD = 100 };

typedef struct {
    crontab result;
    const char *file_name;
    crontab_kind kind;
    int line;
    json_t *variables; /* shared by the entries since the last setting */
    int settings;
    size_t settings_size;
    size_t text_size; /* of all jobs, each with the settings above it */
    bool zone_is_unknown;
    crontab_options options; /* for the next job */
    json_t *names;           /* those that options have given, each with its user */
} reading;

static void note(const reading *self, json_t *list, const char *cause) {
    if (json_array_size(list) >= MOST_NOTES)
        return;
    char *plain = memory_format("%s:%d: %s", self->file_name, self->line, cause);
    buffer shown = {0};
    text_escape(&shown, plain, strlen(plain));
    json_array_append_new(list, json_string(shown.data));
    buffer_free(&shown);
    free(plain);
}

static void warn(const reading *self, const char *warning) {
    if (warning)
        note(self, self->result.warnings, warning);
}

static void warn_of_cron(const reading *self, const char *warning) {
    warn(self, self->kind == CRONTAB_OF_CONTAINER ? NULL : warning);
}

static bool is_quote(char character) {
    return character == '"' || character == '\'';
}

/* The text after "NAME =", or NULL if the line does not start so. It ends the name in place. */
static char *split_setting(char *line, char **name) {
    bool is_quoted = is_quote(*line);
    *name = line + is_quoted;
    char *end = *name + strcspn(*name, is_quoted ? (char[]){*line, '=', 0} : BLANKS "=");
    if (end == *name || (is_quoted && *end != *line))
        return NULL;
    char *equals = end + is_quoted + strspn(end + is_quoted, BLANKS);
    if (*equals != '=')
        return NULL;
    *end = '\0';
    return equals + 1 + strspn(equals + 1, BLANKS);
}

static bool set_variable(json_t *variables, const char *name, const char *value, problem *why) {
    const char *end = value + strlen(value);
    if (is_quote(*value)) {
        end = strchr(value + 1, *value);
        if (!end || end[1 + strspn(end + 1, BLANKS)])
            return FAIL_BAD(why, end ? "%.80s: text follows the closing quote" : "%.80s: the quote is not closed",
                            name);
        value++;
    }
    while (end > value && strchr(BLANKS, end[-1]))
        end--;
    return json_object_set_new(variables, name, text_to_json(value, (size_t)(end - value))) == 0 ||
           FAIL_BAD(why, "a variable's name must be UTF-8");
}

static bool check_special(reading *self, const char *name, problem *why) {
    const char *value = json_string_value(json_object_get(self->variables, name));
    int64_t minutes;
    if (strcmp(name, "CRON_TZ") == 0) {
        self->zone_is_unknown = !(value && !*value) && !time_zone_check(value ? value : "", why);
        self->result.names_unknown_zone = self->result.names_unknown_zone || self->zone_is_unknown;
        return !self->zone_is_unknown;
    }
    if (strcmp(name, "RANDOM_DELAY") != 0 ||
        (value && units_parse_integer(value, &minutes) && minutes >= 0 && minutes <= 1440))
        return true;
    json_object_del(self->variables, name);
    return FAIL_BAD(why, "RANDOM_DELAY must be a number of minutes from 0 to 1440");
}

static bool add_setting(reading *self, const char *name, const char *value, problem *why) {
    if (++self->settings > MOST_SETTINGS)
        return FAIL_BAD(why, "a table may have at most %d settings", MOST_SETTINGS);
    if (self->variables->refcount > 1) {
        json_decref(self->variables);
        self->variables = json_copy(self->variables);
    }
    self->settings_size += SETTING_OVERHEAD + strlen(name) + strlen(value);
    if (!set_variable(self->variables, name, value, why) || !check_special(self, name, why))
        return false;
    warn(self, crontab_slip_in_setting(name, text_at(self->variables, name), value));
    return true;
}

/* The first % that has no backslash ends the command; the rest is its input, which has no value without one. */
static void split_command(const char *at, buffer *command, buffer *input) {
    for (buffer_reserve(command, 0); *at && *at != '%'; at++) {
        at += *at == '\\' && (at[1] == '%' || at[1] == '\\');
        buffer_add(command, at, 1);
    }
    if (*at)
        buffer_reserve(input, 0);
    for (at += *at == '%'; *at; at++) {
        bool is_escaped = *at == '\\' && at[1] == '%';
        at += is_escaped;
        buffer_add(input, *at == '%' && !is_escaped ? "\n" : at, 1);
    }
    if (input->size && input->data[input->size - 1] != '\n')
        buffer_add_text(input, "\n");
}

static const char *take_word(const char *at, buffer *out) {
    size_t length = strcspn(at, BLANKS);
    buffer_add_text(out, out->size && length ? " " : "");
    buffer_add(out, at, length);
    return at + length + strspn(at + length, BLANKS);
}

static bool starts_with_number(const char *at) {
    size_t length = strcspn(at, BLANKS);
    return length && strspn(at, "0123456789*?,/~-") >= length;
}

/* After five fields, only a weekday or a year can follow. */
static bool starts_with_field(const char *at) {
    char *trial = memory_format("* * * * %.*s", (int)strcspn(at, BLANKS), at);
    bool does = starts_with_number(at) || cron_expression_parse(trial, 0, &(cron_expression){0}, &(problem){0});
    free(trial);
    return does;
}

static bool starts_with_two_fields(const char *at) {
    const char *second = at + strcspn(at, BLANKS);
    return starts_with_field(at) && starts_with_number(second + strspn(second, BLANKS));
}

static bool check_job(reading *self, const buffer *cron, const buffer *command, problem *why) {
    cron_expression expression;
    if (cron->size > LONGEST_CRON_EXPRESSION)
        return FAIL_BAD(why, "the time is longer than %d bytes", LONGEST_CRON_EXPRESSION);
    if (!cron_expression_parse(cron->data, 0, &expression, why))
        return false;
    if (!command->data[strspn(command->data, BLANKS)])
        return FAIL_BAD(why, self->kind == CRONTAB_OF_SYSTEM ? "a user and a command must follow the time"
                                                             : "the command is missing");
    if (self->kind == CRONTAB_OF_CONTAINER && *cron->data != '@' && starts_with_field(command->data))
        return FAIL_BAD(why, "the command starts with what looks like a field; a time has five fields, or seven with "
                             "the second and the year");
    if (*command->data == '*' && self->kind != CRONTAB_OF_SYSTEM)
        return FAIL_BAD(why, "the command starts with *; there are only five fields");
    if (self->zone_is_unknown)
        return FAIL_BAD(why, "the CRON_TZ above this job is unknown");
    self->text_size += self->settings_size;
    if (json_array_size(self->result.entries) == MOST_JOBS || self->text_size > MOST_TEXT)
        return FAIL_BAD(why, "a table may have at most %d jobs, with 16 MiB of settings among them", MOST_JOBS);
    warn(self, expression.warning);
    warn_of_cron(self, expression.has_last_day ? "L runs here on a month's last day, but cron does not know it" : NULL);
    return true;
}

static const char *take_time(const reading *self, const char *at, buffer *cron) {
    if (*at == '@')
        return take_word(at, cron);
    for (int words = CRON_FIELDS; words--;)
        at = take_word(at, cron);
    return self->kind == CRONTAB_OF_CONTAINER && starts_with_two_fields(at) ? take_word(take_word(at, cron), cron) : at;
}

static void check_name_is_new(reading *self, json_t *options, const char *user) {
    const char *name = text_at(options, "name");
    char *key = memory_format("%s %s", name, user ? user : "");
    problem why;
    problem_set(&why, PROBLEM_CONFLICT, "name: line %d has the name %s already; the line runs without that option",
                (int)integer_at(self->names, key), name);
    if (json_object_get(self->names, key)) {
        note(self, self->result.bad_options, why.message);
        json_object_del(options, "name");
    } else if (*name) {
        json_object_set_new_nocheck(self->names, key, json_integer(self->line));
    }
    free(key);
}

static bool add_job(reading *self, const char *at, problem *why) {
    buffer cron = {0};
    buffer user = {0};
    buffer command = {0};
    buffer input = {0};
    bool is_quiet = *at == '-';
    json_t *options = crontab_options_take(&self->options);
    at = take_time(self, at + is_quiet, &cron);
    if (self->kind == CRONTAB_OF_SYSTEM)
        at = take_word(at, &user);
    bool mails_only_failures = strncmp(at, "-n", 2) == 0 && at[2] && strchr(BLANKS, at[2]);
    split_command(mails_only_failures ? at + 2 + strspn(at + 2, BLANKS) : at, &command, &input);
    bool valid = check_job(self, &cron, &command, why);
    if (options)
        check_name_is_new(self, options, user.data);
    const char *shell = text_at(self->variables, "SHELL");
    if (valid)
        warn(self, crontab_slip_in_job(user.data, command.data, input.data, *shell ? shell : "/bin/sh"));
    if (valid)
        json_array_append_new(self->result.entries,
                              json_pack("{sisssososo?sOso*so*sO*}", "line", self->line, "cron", cron.data, "user",
                                        user.size ? text_to_json(user.data, user.size) : json_null(), "command",
                                        text_to_json(command.data, command.size), "stdin",
                                        input.size ? text_to_json(input.data, input.size) : NULL, "env",
                                        self->variables, "mailsOnlyFailures", mails_only_failures ? json_true() : NULL,
                                        "isQuiet", is_quiet ? json_true() : NULL, "options", options));
    else if (json_object_get(options, "name"))
        json_object_set_new(self->result.broken_lines, text_at(options, "name"), text_to_json_escaped(why->message));
    json_decref(options);
    buffer_free(&cron);
    buffer_free(&user);
    buffer_free(&command);
    buffer_free(&input);
    return valid;
}

static void note_bad_option(void *context, const char *cause) {
    const reading *self = context;
    note(self, self->result.bad_options, cause);
}

/* A job that is switched off takes its options with it, so that they do not go to the next. */
static void add_comment(reading *self, const char *comment) {
    const char *options = crontab_options_find(comment);
    if (options)
        crontab_options_add(&self->options, options, self->line, note_bad_option, self);
    if (options || !self->options.line)
        return;
    buffer cron = {0};
    take_time(self, comment + strspn(comment, "#-" BLANKS), &cron);
    if (cron.size <= LONGEST_CRON_EXPRESSION &&
        cron_expression_parse(cron.data, 0, &(cron_expression){0}, &(problem){0}))
        json_decref(crontab_options_take(&self->options));
    buffer_free(&cron);
}

static bool add_line(reading *self, char *line, size_t length, problem *why) {
    if (strlen(line) < length)
        return FAIL_BAD(why, "the line holds a NUL; save the file as UTF-8, not UTF-16");
    if (strchr(line, '\r'))
        return FAIL_BAD(why, "a carriage return stands inside the line; save the file with LF line ends");
    line += strspn(line, BLANKS);
    if (*line == '#')
        add_comment(self, line);
    if (!*line || *line == '#')
        return true;
    if (length > LONGEST_ARGUMENT)
        return FAIL_BAD(why, "the line is longer than 128 KiB");
    if (strncmp(line, "export ", 7) == 0)
        return FAIL_BAD(why, "a setting is written NAME=value, without export");
    char *name;
    const char *value = split_setting(line, &name);
    return value ? add_setting(self, name, value, why) : add_job(self, line, why);
}

crontab crontab_parse(const char *file_name, const char *text, size_t size, crontab_kind kind) {
    reading self = {{json_array(), json_array(), json_array(), json_array(), json_object(), false},
                    file_name,
                    kind,
                    1,
                    .variables = json_object(),
                    .names = json_object()};
    size_t at = text_bom_length(text, size);
    if (at)
        warn_of_cron(&self, "the byte order mark is ignored; cron would refuse the file");
    buffer line = {0};
    for (bool has_seen_return = false; at < size; self.line++) {
        const char *newline = memchr(text + at, '\n', size - at);
        buffer_truncate(&line, 0);
        buffer_add(&line, text + at, newline ? (size_t)(newline - text) - at : size - at);
        at += line.size + 1;
        while (line.size && line.data[line.size - 1] == '\r') {
            buffer_truncate(&line, line.size - 1);
            if (!has_seen_return)
                warn_of_cron(&self, "CRLF line ends are read as LF; cron would keep the CR");
            has_seen_return = true;
        }
        char first = line.data[strspn(line.data, BLANKS)];
        if (!newline && first && first != '#')
            warn_of_cron(&self, "the last line has no newline; cron would refuse the file");
        problem why;
        if (!add_line(&self, line.data, line.size, &why))
            note(&self, self.result.errors, why.message);
    }
    self.line = self.options.line;
    warn(&self, self.line ? "no job follows these options; they belong above its line" : NULL);
    json_decref(crontab_options_take(&self.options));
    buffer_free(&line);
    json_decref(self.variables);
    json_decref(self.names);
    return self.result;
}

void crontab_free(crontab *self) {
    json_decref(self->entries);
    json_decref(self->errors);
    json_decref(self->warnings);
    json_decref(self->bad_options);
    json_decref(self->broken_lines);
}

void crontab_read_environment(const char *path, json_t *variables) {
    buffer text = {0};
    buffer_read_file(&text, path, LARGEST_CRONTAB);
    for (char *rest = text.data, *line; (line = strsep(&rest, "\r\n"));) {
        line += strspn(line, BLANKS);
        char *name;
        const char *value = *line == '#' ? NULL : split_setting(line + (strncmp(line, "export ", 7) ? 0 : 7), &name);
        problem ignored;
        if (value)
            set_variable(variables, name, value, &ignored);
    }
    buffer_free(&text);
}
