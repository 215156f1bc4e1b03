#include "client/batch/sweep_jobs.h"

#include "client/batch/job_lines.h"
#include "client/screen/terminal.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/job_spec.h"

static const char *const FIELDS_WITH_PLACEHOLDERS[] = {"name", "cwd", "key", "unique", "locks", "env"};

/* With a header, a name that is not in it is all but surely a mistake. */
static void check_lookalikes(const sweep_jobs *self, const char *text) {
    static bool has_warned;
    buffer note = {0};
    if (!placeholder_describe_lookalike(&note, text, &self->values.columns))
        return;
    if (self->values.columns.names.size)
        die_with(EXIT_USAGE, "%s", note.data);
    if (!has_warned)
        say("warning: %s", note.data);
    has_warned = true;
    buffer_free(&note);
}

static void read_command(sweep_jobs *self, const invocation *command, size_t word_count) {
    const char *shell_text = option_value(command, "shell");
    const column_set *columns = &self->values.columns;
    bool appends = option_number(command, "max-args", FIELD_INTEGER) != 0;
    problem why;
    if (!(shell_text ? template_from_shell_text(&self->command, shell_text, columns, appends, &why)
                     : template_from_words(&self->command, command->words, word_count, columns, appends, &why)))
        die_with(EXIT_USAGE, "%s", why.message);
    for (size_t i = 0; i < (shell_text ? 1 : word_count); i++)
        check_lookalikes(self, shell_text ? shell_text : command->words[i]);
}

/* Of NAME=, for a variable. */
static size_t prefix_length(const given_option *given) {
    const char *equals = given->job_field->kind == FIELD_ENVIRONMENT ? strchr(given->value, '=') : NULL;
    return equals ? (size_t)(equals - given->value) + 1 : 0;
}

static bool is_replaced_later(const invocation *command, const given_option *given) {
    for (const given_option *later = given + 1; later < command->given + command->given_count; later++)
        if (later->job_field == given->job_field && given->job_field->kind != FIELD_LABELS &&
            strncmp(later->value, given->value, prefix_length(given)) == 0)
            return true;
    return false;
}

static bool has_placeholder(const sweep_jobs *self, const given_option *given) {
    const char *text = given->value + prefix_length(given);
    return placeholder_find(text, text, &self->values.columns).start;
}

/* A job's own locks replace those of the batch, so all go with the job if one does. */
static bool differs_by_job(const sweep_jobs *self, const invocation *command, const given_option *given) {
    if (given->job_field->kind == FIELD_ENVIRONMENT) /* without columns, CFG={} is JSON */
        return self->values.columns.count && prefix_length(given) > 1 &&
               text_is_plain(given->value, prefix_length(given)) && has_placeholder(self, given);
    for (const given_option *each = command->given; each < command->given + command->given_count; each++)
        if ((each == given || (each->job_field == given->job_field && given->job_field->kind == FIELD_LABELS)) &&
            has_placeholder(self, each))
            return true;
    return false;
}

static void add_option(sweep_jobs *self, const given_option *given) {
    self->options = memory_grow(self->options, self->option_count, sizeof *self->options);
    option_template *added = &self->options[self->option_count++];
    size_t prefix = prefix_length(given);
    *added = (option_template){given->job_field, given->value, .name_length = prefix ? prefix - 1 : 0};
    problem why;
    if (!template_from_plain_text(&added->text, given->value + prefix, &self->values.columns, &why))
        die_with(EXIT_USAGE, "--%s: %s", option_name_of(given->job_field).text, why.message);
}

static invocation take_options(sweep_jobs *self, const invocation *command) {
    bool *is_taken = memory_zeroed(command->given_count + 1);
    for (size_t f = 0; f < COUNT_OF(FIELDS_WITH_PLACEHOLDERS); f++) {
        for (size_t i = 0; i < command->given_count; i++) {
            const given_option *given = &command->given[i];
            if (given->job_field != field_find(JOB_FIELDS, FIELDS_WITH_PLACEHOLDERS[f]))
                continue;
            check_lookalikes(self, given->value);
            is_taken[i] = is_replaced_later(command, given) || differs_by_job(self, command, given);
            if (is_taken[i] && !is_replaced_later(command, given))
                add_option(self, given);
        }
    }
    invocation rest = *command;
    rest.given = memory_resize(NULL, command->given_count + 1, sizeof *rest.given);
    rest.given_count = 0;
    for (size_t i = 0; i < command->given_count; i++)
        if (!is_taken[i])
            rest.given[rest.given_count++] = command->given[i];
    free(is_taken);
    return rest;
}

/* A line with a column more or less would shift those of the lines and sources after it. */
static void require_even_lists(const sweep_jobs *self) {
    const sweep *values = &self->values;
    bool names_column = self->command.names_column;
    for (size_t i = 0; i < self->option_count; i++)
        names_column = names_column || self->options[i].text.names_column;
    for (size_t i = 0; names_column && i < values->source_count; i++) {
        const sweep_source *source = &values->sources[i];
        if (source->list.uneven_line && (values->source_count > 1 || values->per_job > 1))
            die("%s: %s %zu: it has more or fewer columns than those before it; nothing was submitted", source->name,
                source->is_file ? "line" : "value", source->list.uneven_line);
    }
}

static bool options_take_column(const sweep_jobs *self, const char *name, size_t index) {
    for (const option_template *each = self->options; each < self->options + self->option_count; each++)
        if (strcmp(each->job_field->name, name) == 0 &&
            template_find_column(&each->text, index, self->values.columns.count))
            return true;
    return false;
}

static void require_jobs_to_differ(const sweep_jobs *self, const invocation *command) {
    size_t count = self->values.job_count ? self->values.columns.count : 0;
    for (size_t i = 0; i < count; i++)
        if (options_take_column(self, "env", i) && !options_take_column(self, "cwd", i) &&
            !template_find_column(&self->command, i, count))
            usage_error(command,
                        "--resume knows a job by its command and directory, and column %zu is only in --env; "
                        "write it as in --shell 'NAME={%zu} PROGRAM'",
                        i + 1, i + 1);
}

invocation sweep_jobs_prepare(sweep_jobs *self, const invocation *command, size_t word_count) {
    if (!self->values.job_count && self->values.has_columns)
        self->values.columns = (column_set){.count = UNKNOWN_COLUMNS};
    read_command(self, command, word_count);
    invocation rest = take_options(self, command);
    require_even_lists(self);
    if (option_is_on(command, "resume"))
        require_jobs_to_differ(self, command);
    return rest;
}

static bool add_program(sweep_jobs *self, buffer *out, problem *why) {
    buffer *filled = &self->filled;
    buffer_truncate(filled, 0);
    if (!template_fill(&self->command, &self->current, filled, why))
        return false;
    if (self->command.kind == TEMPLATE_SHELL) {
        buffer_add_text(out, "\"command\":");
        return (filled->data[strspn(filled->data, " \t\r\n")] || FAIL_BAD(why, "the command is empty")) &&
               job_lines_add_argument(out, filled->data, filled->size, why);
    }
    if (!*filled->data)
        return FAIL_BAD(why, "the program's name is empty");
    BUFFER_EACH_WORD (word, filled) {
        buffer_add_text(out, word == filled->data ? "\"argv\":[" : ",");
        if (!job_lines_add_argument(out, word, strlen(word), why))
            return false;
    }
    buffer_add_text(out, "]");
    return true;
}

static bool add_option_value(sweep_jobs *self, const option_template *each, const char *directory, buffer *out,
                             problem *why) {
    const field *entry = each->job_field;
    buffer *filled = &self->filled;
    buffer_truncate(filled, 0);
    bool is_directory = strcmp(entry->name, "cwd") == 0;
    if (is_directory)
        buffer_format(filled, "%s/", strcmp(directory, "/") == 0 ? "" : directory);
    size_t start = filled->size;
    if (!template_fill(&each->text, &self->current, filled, why))
        return false;
    if (filled->size == start && entry->minimum)
        return FAIL_BAD(why, "it is empty");
    start = filled->data[start] == '/' ? start : 0;
    int64_t most =
        entry->kind == FIELD_ENVIRONMENT ? LONGEST_ARGUMENT - 1 - (int64_t)each->name_length : entry->maximum;
    if ((int64_t)(filled->size - start) > most)
        return FAIL(why, PROBLEM_TOO_LARGE, "it may have at most %lld bytes", (long long)most);
    if (entry->kind == FIELD_ENVIRONMENT) {
        frame_add_bytes(out, each->given, each->name_length);
        buffer_add_text(out, ":");
    }
    frame_add_bytes(out, filled->data + start, filled->size - start);
    return true;
}

/* Such a row is often no job at all, but holds units or totals. */
static void warn_of_empty_column(sweep_jobs *self, size_t job) {
    size_t count = self->values.columns.names.size && !self->has_warned ? job_values_count(&self->current) : 0;
    const placeholder *empty = NULL;
    for (size_t i = 0; i < count && !empty; i++)
        empty = *job_values_at(&self->current, i) ? NULL : template_find_column(&self->command, i, count);
    const sweep_source *sheet = self->values.sources;
    if (empty)
        say("warning: %s: line %zu: %.*s has an empty value", sheet->name,
            sheet->list.rows[job / sheet->stride % sheet->length].line, (int)empty->length, empty->start);
    self->has_warned = self->has_warned || empty;
}

bool sweep_jobs_add_json(sweep_jobs *self, size_t job, const char *directory, buffer *out, problem *why) {
    sweep_find_values(&self->values, job, &self->current);
    warn_of_empty_column(self, job);
    buffer_add_text(out, "{");
    if (!add_program(self, out, why))
        return false;
    for (size_t i = 0; i < self->option_count; i++) {
        const field *entry = self->options[i].job_field;
        const char *brackets = entry->kind == FIELD_ENVIRONMENT ? "{}" : entry->kind == FIELD_LABELS ? "[]" : "";
        if (i && self->options[i - 1].job_field == entry)
            buffer_add_text(out, ",");
        else
            buffer_format(out, ",\"%s\":%.1s", entry->name, brackets);
        if (!add_option_value(self, &self->options[i], directory, out, why))
            return FAIL_AT(why, "--%s: ", option_name_of(entry).text);
        if (*brackets && (i + 1 == self->option_count || self->options[i + 1].job_field != entry))
            buffer_add_text(out, brackets + 1);
    }
    buffer_add_text(out, "}");
    return true;
}

void sweep_jobs_add_values(sweep_jobs *self, size_t job, buffer *out) {
    sweep_find_values(&self->values, job, &self->current);
    for (size_t i = 0; i < job_values_count(&self->current); i++)
        buffer_format(out, "%s%s", i ? " " : "", job_values_at(&self->current, i));
}

bool sweep_jobs_fills(const sweep_jobs *self, const char *given) {
    for (size_t i = 0; i < self->option_count; i++)
        if (self->options[i].given == given)
            return true;
    return false;
}
