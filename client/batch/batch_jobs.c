#include "client/batch/batch_jobs.h"

#include "client/batch/sources.h"
#include "client/job_options.h"
#include "client/leftovers.h"
#include "client/screen/terminal.h"
#include "client/slips.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

static void check_form(const invocation *command, bool has_program, bool has_values) {
    static const char *const for_values[] = {"null", "csv", "colsep", "link", "max-args"};
    size_t words = sources_start(command);
    if (option_is_on(command, "shell") + has_program + option_is_on(command, "jsonl") > 1)
        usage_error(command, "give only one of --jsonl, --shell and -- PROGRAM");
    for (size_t i = 0; i < COUNT_OF(for_values); i++)
        if (!has_values && option_is_on(command, for_values[i]))
            usage_error(command, "%s%s is for values, and so needs --shell or -- PROGRAM", i ? "--" : "-0",
                        i ? for_values[i] : "");
    if (!has_program && words && (words < command->word_count || option_is_on(command, "csv")))
        usage_error(command, "a program comes after --, as in `jobctl batch -- gzip {} ::: a b`, and shell text after "
                             "--shell; a file of values comes after ::::");
    if (!has_program && words > 1)
        usage_error(command, "batch takes one file; a program comes after --, as in `jobctl batch -- gzip {}`");
    require_words(command, command->has_separator, SIZE_MAX);
    if (has_program && option_is_on(command, "interpreter"))
        usage_error(command, "--interpreter is for shell text; use --shell 'TEXT {}' in place of -- PROGRAM");
}

/* Without a command, the words after ::: are commands, and so are the lines of the file after ::::. */
static void read_lines(batch_jobs *self, const invocation *command) {
    bool has_mark = sources_start(command) < command->word_count;
    bool has_words = has_mark && strcmp(command->words[0], ":::") == 0;
    buffer input = {0};
    for (size_t i = 1; has_mark && i < command->word_count; i++) {
        if (options_is_source_mark(command->words[i]) || (!has_words && i > 1))
            usage_error(command, "several sources need a command for their values, after -- or --shell");
        if (has_words)
            buffer_add_word(&input, command->words[i]);
    }
    require_words(command, has_mark && !has_words ? 2 : 0, SIZE_MAX);
    job_options_read(command, &self->defaults);
    self->source = has_words ? "the list after :::"
                             : sources_read_file(command, command->word_count ? command->words[has_mark] : "-", &input);
    line_format format = {option_is_on(command, "jsonl"), has_words ? '\0' : '\n', &self->defaults,
                          slips_are_visible(command)};
    problem why;
    if (!job_lines_parse(&format, &input, &self->lines, &why))
        die("%s: %s; nothing was submitted", self->source, why.message);
    self->count = self->lines.count;
    if (!self->count)
        say("%s has no commands, so there is nothing to run", self->source);
    buffer_free(&input);
}

/* The first job stands for all. */
static void warn_of_slips(batch_jobs *self, const invocation *command) {
    json_t *fields = batch_jobs_to_json(self, 0);
    job_spec own;
    fields_init(JOB_FIELDS, &own);
    if (fields_parse(JOB_FIELDS, &own, fields, "field", &(problem){0})) {
        job_spec whole = job_spec_with_defaults(&own, &self->defaults);
        whole.env = self->defaults.env;
        leftovers_warn_ahead(whole.command.data, &whole, 0);
        if (slips_are_visible(command) && !json_object_get(json_object_get(fields, "env"), "PATH"))
            slips_warn_of_missing_program(&whole);
    }
    fields_free(JOB_FIELDS, &own);
    json_decref(fields);
}

static void read_sweep(batch_jobs *self, const invocation *command, size_t program_words) {
    sweep *values = &self->sweep.values;
    sources_read(command, !program_words && sources_start(command) ? command->words[0] : "-", values);
    invocation rest = sweep_jobs_prepare(&self->sweep, command, program_words);
    job_options_read(&rest, &self->defaults);
    free(rest.given);
    self->is_sweep = true;
    self->source = values->source_count == 1 && values->sources->is_file ? values->sources->name : "the sweep";
    self->count = values->job_count;
    if (self->count)
        warn_of_slips(self, command);
}

void batch_jobs_read(batch_jobs *out, const invocation *command) {
    size_t program_words = command->has_separator && !command->words_before_separator ? sources_start(command) : 0;
    bool has_values = program_words || option_is_on(command, "shell");
    check_form(command, program_words, has_values);
    if (has_values)
        read_sweep(out, command, program_words);
    else
        read_lines(out, command);
    if ((out->defaults.key.data || out->defaults.unique.data) && out->count > 1)
        usage_error(command, "--key and --unique would make all lines one job; put a placeholder such as {} in them, "
                             "or give each line its own with --jsonl");
}

void batch_jobs_add_json(batch_jobs *self, size_t job, buffer *out) {
    problem why;
    if (!self->is_sweep)
        job_lines_add_json(&self->lines, job, out);
    else if (!sweep_jobs_add_json(&self->sweep, job, self->defaults.cwd.data, out, &why))
        batch_jobs_blame(self, job, why.message);
}

json_t *batch_jobs_to_json(batch_jobs *self, size_t job) {
    buffer text = {0};
    batch_jobs_add_json(self, job, &text);
    json_t *fields = memory_check(json_loadb(text.data, text.size, 0, NULL));
    buffer_free(&text);
    return fields;
}

void batch_jobs_add_tag(void *jobs, size_t job, buffer *out) {
    batch_jobs *self = jobs;
    if (self->is_sweep) {
        sweep_jobs_add_values(&self->sweep, job, out);
        return;
    }
    json_t *fields = batch_jobs_to_json(self, job);
    if (!text_from_json(json_object_get(fields, "name"), out) &&
        !text_from_json(json_object_get(fields, "command"), out))
        describe_words_for_shell(out, json_object_get(fields, "argv"));
    json_decref(fields);
}

const char *batch_jobs_unit(const batch_jobs *self) {
    return !self->is_sweep || sweep_line_of(&self->sweep.values, 0) ? "line" : "combination";
}

size_t batch_jobs_number_of(const batch_jobs *self, size_t job) {
    size_t line = self->is_sweep ? sweep_line_of(&self->sweep.values, job) : self->lines.jobs[job].line;
    return line ? line : job + 1;
}

void batch_jobs_blame(const batch_jobs *self, size_t job, const char *cause) {
    die("%s: %s %zu: %s; nothing was submitted", self->source, batch_jobs_unit(self), batch_jobs_number_of(self, job),
        cause);
}
