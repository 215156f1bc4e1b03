#include "client/batch/sources.h"

#include "client/batch/csv_list.h"
#include "client/screen/terminal.h"
#include "proto/job_spec.h"

#include <ctype.h>
#include <errno.h>
#include <unistd.h>

#define LARGEST_INPUT GIB
enum { MOST_VALUES_A_JOB = 1000000 };

size_t sources_start(const invocation *command) {
    size_t at = 0;
    while (at < command->word_count && !options_is_source_mark(command->words[at]))
        at++;
    return at;
}

const char *sources_read_file(const invocation *command, const char *path, buffer *out) {
    static bool has_read_stdin;
    bool is_stdin = strcmp(path, "-") == 0;
    const char *job_input = option_value(command, "stdin");
    if (is_stdin && job_input && strcmp(job_input, "-") == 0)
        usage_error(command, "--stdin - cannot be used while the batch itself comes from standard input");
    if (is_stdin && has_read_stdin)
        usage_error(command, "standard input can be only one of the sources");
    has_read_stdin = has_read_stdin || is_stdin;
    const char *name = is_stdin ? "standard input" : path;
    if (!(is_stdin ? buffer_read_fd(out, STDIN_FILENO, LARGEST_INPUT) : buffer_read_file(out, path, LARGEST_INPUT)))
        die("cannot read %s: %s", name, errno == EFBIG ? "a batch may hold at most 1 GiB" : strerror(errno));
    return name;
}

static char read_column_separator(const invocation *command) {
    const char *text = option_value(command, "colsep");
    if (!text)
        return '\0';
    if (strcmp(text, "\\t") == 0 || strcasecmp(text, "tab") == 0)
        return '\t';
    text += text[0] == '\\' && ispunct((unsigned char)text[1]); /* as in a regular expression */
    if (strlen(text) != 1 || strchr("\"\r\n", *text))
        usage_error(command, "--colsep takes one ASCII character, such as , or \\t, and no quote or pattern");
    return *text;
}

static sweep_source *add_file(const invocation *command, const char *path, list_format format, bool is_csv,
                              sweep *out) {
    buffer input = {0};
    sweep_source *source = sweep_add_source(out, sources_read_file(command, path, &input));
    source->is_file = true;
    problem why;
    if (!(is_csv ? csv_list_parse(&source->list, format.column_separator, &input, &why)
                 : value_list_parse(&source->list, format, &input, &why)))
        die("%s: %s; nothing was submitted", source->name, why.message);
    if (source->list.padded_line)
        say("warning: %s: line %zu starts or ends with a blank, which is part of its value", source->name,
            source->list.padded_line);
    if (source->list.has_number_as_name)
        say("warning: %s: its first row holds a number, but is taken for the header and makes no job", source->name);
    buffer_free(&input);
    return source;
}

static void warn_of_late_option(const invocation *command, const char *value) {
    if (strncmp(value, "--", 2) == 0 ? options_has_long(command->verb, value + 2)
                                     : strncmp(value, "-j", 2) == 0 && !value[2 + strspn(value + 2, "0123456789")])
        say("warning: %s stands after :::, and so is a value; options go before the command", value);
}

/* Each file after :::: is a source of its own. */
static void add_marked(const invocation *command, list_format format, sweep *out) {
    const char *mark = "";
    for (size_t i = sources_start(command); i < command->word_count; i++) {
        const char *word = command->words[i];
        bool is_mark = options_is_source_mark(word);
        mark = is_mark ? word : mark;
        bool names_files = mark[3] == ':';
        bool joins = strchr(mark, '+');
        if (is_mark && joins && !out->source_count)
            usage_error(command, "%s pairs its values with those of the source before it, and there is none", mark);
        if (is_mark && names_files && (i + 1 == command->word_count || options_is_source_mark(command->words[i + 1])))
            usage_error(command, "%s needs a file", mark);
        warn_of_late_option(command, word);
        if (is_mark && !names_files) {
            sweep_add_source(out, "the list after :::")->joins_previous = joins;
        } else if (!is_mark && names_files) {
            add_file(command, word, format, false, out)->joins_previous = joins;
        } else if (!is_mark) {
            value_list *list = &out->sources[out->source_count - 1].list;
            value_list_add_text(list, format, word, list->count + 1);
        }
    }
}

static void warn_of_lengths(const sweep *self) {
    for (const sweep_source *each = self->sources; each < self->sources + self->source_count; each++) {
        if (!each->list.count)
            say("%s has no values, so there is nothing to run", each->name);
        else if (self->job_count && each->length < each->list.count)
            say("warning: only %zu of the %zu values of %s have a partner; the others are left out", each->length,
                each->list.count, each->name);
        else if (self->is_linked && each->length > 1 && each->length < self->combinations)
            say("warning: %s has only %zu values for %zu rows, and starts again", each->name, each->length,
                self->combinations);
    }
}

void sources_read(const invocation *command, const char *path, sweep *out) {
    int64_t per_job = option_number(command, "max-args", FIELD_INTEGER);
    if (per_job > MOST_VALUES_A_JOB)
        usage_error(command, "-n may be at most %d", MOST_VALUES_A_JOB);
    *out = (sweep){.is_linked = option_is_on(command, "link"), .per_job = per_job > 0 ? (size_t)per_job : 1};
    list_format format = {option_is_on(command, "null"), read_column_separator(command)};
    for (const given_option *given = command->given; given < command->given + command->given_count; given++) {
        if (strcmp(given->name, "csv") == 0 && out->source_count)
            usage_error(command, "give --csv once");
        if (strcmp(given->name, "csv") == 0)
            add_file(command, given->value, format, true, out);
    }
    if (out->source_count && per_job > 1)
        usage_error(command, "--csv makes a job of each row, and so does not go with -n");
    if (out->source_count) /* the separator was that of the CSV file */
        format.column_separator = '\0';
    add_marked(command, format, out);
    out->has_columns = out->source_count || format.column_separator || per_job > 0;
    if (!out->source_count)
        add_file(command, path, format, false, out);
    problem why;
    if (!sweep_arrange(out, &why))
        die("%s; nothing was submitted", why.message);
    warn_of_lengths(out);
}
