#include "client/job_options.h"

#include "client/job_choice.h"
#include "client/leftovers.h"
#include "client/local_time.h"
#include "client/screen/terminal.h"
#include "client/slips.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/paths.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/needs.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

/* False for a name that JSON cannot carry. */
static bool add_variable(json_t *variables, const char *assignment) {
    const char *equals = strchr(assignment, '=');
    if (!equals || equals == assignment)
        return false;
    char *name = memory_format("%.*s", (int)(equals - assignment), assignment);
    bool is_added = json_object_set_new(variables, name, text_to_json(equals + 1, strlen(equals + 1))) == 0;
    free(name);
    return is_added;
}

static json_t *inherited_variables(const invocation *command) {
    json_t *variables = json_object();
    for (char **each = environ; *each && !option_is_on(command, "clean-env"); each++)
        if ((command->verb->is_schedule ? strncmp(*each, "PATH=", 5) == 0 : strncmp(*each, "JOBD_", 5) != 0) &&
            !add_variable(variables, *each))
            say("the job does not get \"%.40s\" from your environment, since its name is not valid", *each);
    return variables;
}

static void read_input(const char *path, buffer *input) {
    buffer_free(input);
    bool whole = strcmp(path, "-") == 0 ? buffer_read_fd(input, STDIN_FILENO, LONGEST_REQUEST)
                                        : buffer_read_file(input, path, LONGEST_REQUEST);
    if (!whole && errno == EFBIG)
        die("--stdin %s is too large: a request may hold at most 8 MiB; have the job read the file itself", path);
    if (!whole)
        die("--stdin: cannot read %s: %m", path);
}

/* `name` is that of an option such as --cpus, or NULL for --needs. */
static void add_needs(const invocation *command, const char *name, const char *text, job_spec *spec) {
    json_t *amount = text_to_json_escaped(text);
    json_t *given = name ? json_pack("{so}", name, amount) : amount;
    buffer needs = {0};
    problem why;
    if (!needs_from_json(given, &needs, &why))
        usage_error(command, "--%s%s", name ? "" : "needs: ", why.message);
    int64_t bytes = value_or(needs_amount(needs.data, MEMORY), 0) / WHOLE;
    if (bytes && bytes < MIB && !strpbrk(text, "kK"))
        say("warning: memory without a unit is in bytes; for megabytes write %lldM", (long long)bytes);
    needs_lay_over(&spec->needs, needs.data);
    buffer_free(&needs);
    json_decref(given);
}

static void set_path(const field *entry, job_spec *spec, const char *text) {
    char *path = paths_absolute(text);
    problem why;
    if (!path)
        die("the current directory is gone; change to another, or give --%s a whole path", option_name_of(entry).text);
    if (!field_parse_text(entry, spec, path, &why))
        die("%s", why.message);
    free(path);
}

static void apply_option(const invocation *command, const given_option *given, job_spec *spec, json_t *variables) {
    const field *entry = given->job_field;
    problem why;
    if (entry->kind == FIELD_ENVIRONMENT) {
        if (!add_variable(variables, given->value))
            usage_error(command, "--env needs NAME=VALUE, not \"%s\"", given->value);
    } else if (entry->kind == FIELD_NEEDS) {
        add_needs(command, NULL, given->value, spec);
    } else if (entry->offset == offsetof(job_spec, env_file) && *given->value) {
        set_path(entry, spec, given->value);
    } else if (entry->kind == FIELD_DATA) {
        read_input(given->value, &spec->input);
    } else if (entry->kind == FIELD_IDS) {
        job_choice_add_parents(command, given->value, field_member(entry, spec));
    } else if (entry->kind == FIELD_TIME) {
        if (!local_time_parse(given->value, clock_wall_ms(), false, &spec->at))
            usage_error(command,
                        "--at: must be a time such as 09:00, \"tomorrow 9:00\", \"2027-03-28 09:00\" or, in RFC 3339, "
                        "2027-03-28T09:00:00Z, not \"%s\"",
                        given->value);
    } else if (!(entry->kind == FIELD_LABELS ? field_add_label : field_parse_text)(entry, spec, given->value, &why)) {
        usage_error(command, "--%s: %s", option_name_of(entry).text, problem_cause(&why));
    }
}

static void apply_options(const invocation *command, job_spec *spec, json_t *variables) {
    for (size_t i = 0; i < command->given_count; i++) {
        const given_option *given = &command->given[i];
        /* An empty variable in a script must not take away a job's whole environment. */
        if (given->job_field &&
            (*given->value || !command->verb->sets_fields || given->job_field->kind == FIELD_ENVIRONMENT))
            apply_option(command, given, spec, variables);
        else if (needs_is_built_in(given->name) && !*given->value && command->verb->sets_fields)
            usage_error(command, "--%s needs an amount; --needs '' drops all of a job's needs", given->name);
        else if (needs_is_built_in(given->name))
            add_needs(command, given->name, given->value, spec);
    }
    if (spec->delay != UNSET && spec->at != UNSET)
        usage_error(command, "give either --delay or --at");
}

static void make_directory_absolute(job_spec *spec) {
    set_path(field_find(JOB_FIELDS, "cwd"), spec, spec->cwd.data ? spec->cwd.data : ".");
}

static void set_variables(job_spec *spec, json_t *variables) {
    problem why;
    if (!field_parse(field_find(JOB_FIELDS, "env"), spec, variables, &why))
        die("%s", why.message);
}

static void set_program(job_spec *spec, char *const *words, size_t count, bool is_shell_text) {
    if (is_shell_text)
        buffer_add_text(&spec->command, *words);
    for (size_t i = 0; !is_shell_text && i < count; i++)
        buffer_add_word(&spec->argv, words[i]);
}

void job_options_read(const invocation *command, job_spec *spec) {
    fields_init(JOB_FIELDS, spec);
    mode_t mask = umask(0);
    umask(mask);
    spec->umask = command->verb->is_schedule ? UNSET : mask;
    json_t *variables = inherited_variables(command);
    apply_options(command, spec, variables);
    make_directory_absolute(spec);
    set_variables(spec, variables);
    json_decref(variables);
}

void job_options_read_with_program(const invocation *command, job_spec *spec) {
    size_t first = command->verb->is_schedule;
    require_words(command, first + 1, SIZE_MAX);
    job_options_read(command, spec);
    set_program(spec, command->words + first, command->word_count - first,
                command->word_count == first + 1 && !command->has_separator);
    problem why;
    if (!job_spec_check(spec, &why))
        usage_error(command, "%s", why.message);
    leftovers_warn_ahead(spec->command.data, spec, 0);
    if (slips_are_visible(command))
        slips_warn_of_missing_program(spec);
}

static void rename_option(json_t *changes, const invocation *command, const char *option_name, const char *field_name) {
    const char *value = option_value(command, option_name);
    if (value)
        json_object_set_new(changes, field_name, *value ? text_to_json(value, strlen(value)) : json_null());
}

json_t *job_options_read_changes(const invocation *command) {
    job_spec spec;
    fields_init(JOB_FIELDS, &spec);
    json_t *variables = json_object();
    apply_options(command, &spec, variables);
    if (spec.cwd.data)
        make_directory_absolute(&spec);
    if (json_object_size(variables))
        set_variables(&spec, variables);
    size_t count = command->word_count - command->words_before_separator;
    set_program(&spec, command->words + command->words_before_separator, count, count == 1);
    json_t *changes = fields_to_json(JOB_FIELDS, &spec);
    for (const given_option *given = command->given; given < command->given + command->given_count; given++)
        if (given->job_field && !*given->value && !json_object_get(changes, given->name))
            json_object_set_new(changes, given->name, json_null());
    rename_option(changes, command, "to-pool", "pool");
    rename_option(changes, command, "rename", "name");
    json_decref(variables);
    fields_free(JOB_FIELDS, &spec);
    return changes;
}
