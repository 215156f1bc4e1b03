/* batch. */
#include "client/batch_input.h"
#include "client/job_options.h"
#include "client/leftovers.h"
#include "client/screen/terminal.h"
#include "client/set_wait.h"
#include "client/slips.h"
#include "client/template.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/base/shell_text.h"
#include "proto/base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    FIRST_PART_JOBS = 256, /* few, so that work begins while the rest is stored */
    PART_JOBS = 5000,
    PART_BYTES = 512 * KIB,
    PART_PARENTS = 30000,
    PARTS_IN_FLIGHT = 2,
};
#define LARGEST_INPUT GIB

typedef struct {
    daemon_link jobd;
    const char *source;
    batch_jobs jobs;
    buffer name;
    buffer head; /* a request's members, up to the token */
    size_t most_in_part;
    size_t *part_ends;
    size_t part_count;
    int64_t *ids; /* of the jobs that were accepted, in input order */
    size_t id_count;
    id_set refused_lines;
    id_set displaced;
    char refusal[sizeof(problem)];
} batch;

static input_format choose_format(const invocation *command, buffer *template) {
    const char *shell_text = option_value(command, "shell");
    bool has_values = shell_text || command->has_separator;
    problem why;
    if ((shell_text != NULL) + command->has_separator + option_is_on(command, "jsonl") > 1)
        usage_error(command, "give only one of --jsonl, --shell and -- PROGRAM");
    if (!has_values && option_is_on(command, "null"))
        usage_error(command, "-0 is for values, and so needs --shell or -- PROGRAM");
    if (!command->has_separator && command->word_count > 1)
        usage_error(command, "batch takes one file; a program comes after --, as in `jobctl batch -- gzip {}`");
    require_words(command, command->has_separator, SIZE_MAX);
    if (has_values && !(shell_text ? template_from_shell_text(shell_text, template, &why)
                                   : template_from_words(command->words, command->word_count, template, &why)))
        die_with(EXIT_USAGE, "%s", why.message);
    input_kind of_file = option_is_on(command, "jsonl") ? INPUT_JSON_LINES : INPUT_COMMANDS;
    return (input_format){.kind = shell_text   ? INPUT_VALUES_FOR_SHELL
                                  : has_values ? INPUT_VALUES_FOR_WORDS
                                               : of_file,
                          .separator = option_is_on(command, "null") ? '\0' : '\n',
                          .template = template};
}

static void describe_defaults(batch *self, const invocation *command, const job_spec *defaults, bool waits) {
    json_t *token = token_create();
    const char *given = option_value(command, "batch");
    if (given)
        buffer_add_text(&self->name, given);
    else
        buffer_format(&self->name, "batch-%s", json_string_value(token) + json_string_length(token) - 8);
    json_decref(token);
    json_t *request = json_pack("{sssosbsbso}", "op", "batch", "batch", text_to_json(self->name.data, self->name.size),
                                "feed", true, "hold", waits, "defaults", fields_to_json(JOB_FIELDS, defaults));
    link_add_caller(request);
    text_add_json(&self->head, request);
    buffer_truncate(&self->head, self->head.size - 1);
    json_decref(request);
}

static void check_interpreter(const invocation *command, const input_format *format) {
    const char *interpreter = format->defaults->interpreter.data;
    if (interpreter && format->kind == INPUT_VALUES_FOR_WORDS)
        usage_error(command, "--interpreter is for shell text; use --shell 'TEXT {}' in place of -- PROGRAM");
    if (format->kind != INPUT_VALUES_FOR_SHELL)
        return;
    if (interpreter && !shell_is_posix(interpreter))
        usage_error(command, "--shell quotes values for sh and its kin, not for %s; pass them with -- PROGRAM {}",
                    interpreter);
    leftovers_warn_ahead(format->template->data, format->defaults, 0);
}

static void check_program(const invocation *command, input_format *format) {
    job_spec sample = *format->defaults;
    if (format->kind == INPUT_VALUES_FOR_SHELL)
        sample.command = *format->template;
    else if (format->kind == INPUT_VALUES_FOR_WORDS && !strchr(format->template->data, '{'))
        sample.argv = *format->template;
    format->checks_programs = slips_are_visible(command);
    if (format->checks_programs && (sample.command.data || sample.argv.data))
        slips_warn_of_missing_program(&sample);
}

static void read_jobs(batch *self, const invocation *command, bool waits) {
    buffer template = {0};
    input_format format = choose_format(command, &template);
    bool has_file = !command->has_separator && command->word_count && strcmp(command->words[0], "-") != 0;
    const char *job_input = option_value(command, "stdin");
    if (!has_file && job_input && strcmp(job_input, "-") == 0)
        usage_error(command, "--stdin - cannot be used while the batch itself comes from standard input");
    job_spec defaults;
    job_options_read(command, &defaults);
    format.defaults = &defaults;
    check_interpreter(command, &format);
    check_program(command, &format);
    self->source = has_file ? command->words[0] : "standard input";
    buffer input = {0};
    if (!(has_file ? buffer_read_file(&input, self->source, LARGEST_INPUT)
                   : buffer_read_fd(&input, STDIN_FILENO, LARGEST_INPUT)))
        die("cannot read %s: %s", self->source, errno == EFBIG ? "a batch may hold at most 1 GiB" : strerror(errno));
    problem why;
    if (!batch_input_parse(&format, &input, &self->jobs, &why))
        die("%s: %s; nothing was submitted", self->source, why.message);
    if ((defaults.key.data || defaults.unique.data) && self->jobs.count > 1)
        usage_error(command, "--key and --unique would make all lines one job; with --jsonl each can have its own");
    self->most_in_part = PART_PARENTS / (1 + job_spec_parent_count(&defaults));
    describe_defaults(self, command, &defaults, waits || json_object_size(self->jobs.references));
    buffer_free(&input);
    buffer_free(&template);
    fields_free(JOB_FIELDS, &defaults);
}

static size_t start_of(const batch *self, size_t job) {
    return job ? self->jobs.jobs[job - 1].end : 0;
}

/* Whether the job names a line from `first` on, whose id it then has to wait for. It adds its parents to the count. */
static bool names_line_from(const batch *self, size_t job, size_t first, size_t *parent_count) {
    bool does = false;
    const char *field_name;
    const json_t *parents;
    json_object_foreach (batch_jobs_references_of(&self->jobs, job), field_name, parents) {
        *parent_count += json_array_size(parents);
        for (size_t i = 0; i < json_array_size(parents); i++)
            does = does || json_integer_value(json_array_get(parents, i)) < -(json_int_t)first;
    }
    return does;
}

/* A line that was refused has the id 0, so that those which need it are refused too. */
static void add_references(const batch *self, size_t job, buffer *line) {
    const char *field_name;
    const json_t *parents;
    json_object_foreach (batch_jobs_references_of(&self->jobs, job), field_name, parents) {
        buffer_truncate(line, line->size - strlen("},"));
        buffer_format(line, "%s\"%s\":[", line->data[line->size - 1] == '{' ? "" : ",", field_name);
        for (size_t i = 0; i < json_array_size(parents); i++) {
            json_int_t parent = json_integer_value(json_array_get(parents, i));
            if (self->ids || parent > 0) /* before any is submitted, only the ids can be checked */
                buffer_format(line, "%s%lld", line->data[line->size - 1] == '[' ? "" : ",",
                              parent > 0 ? parent : (json_int_t)self->ids[-1 - parent]);
        }
        buffer_add_text(line, "]},");
    }
}

static void split_into_parts(batch *self) {
    for (size_t first = 0, end; first < self->jobs.count; first = end) {
        size_t limit = MIN(self->jobs.count, first + MIN(self->most_in_part, first ? PART_JOBS : FIRST_PART_JOBS));
        size_t parent_count = 0;
        for (end = first + 1; end < limit && start_of(self, end + 1) - start_of(self, first) <= PART_BYTES; end++)
            if (names_line_from(self, end, first, &parent_count) || parent_count > PART_PARENTS)
                break;
        if (self->head.size + start_of(self, end) - start_of(self, first) + 100 > LONGEST_REQUEST)
            die("%s: line %zu: a request may hold at most 8 MiB; nothing was submitted", self->source,
                self->jobs.jobs[first].line);
        self->part_ends = memory_grow(self->part_ends, self->part_count, sizeof *self->part_ends);
        self->part_ends[self->part_count++] = end;
    }
}

static size_t first_of_part(const batch *self, size_t part) {
    return part ? self->part_ends[part - 1] : 0;
}

static void send_part(batch *self, size_t part, bool only_checks) {
    json_t *token = token_create();
    buffer line = {0};
    buffer_add(&line, self->head.data, self->head.size);
    if (only_checks)
        buffer_add_text(&line, ",\"check\":true,\"jobs\":[");
    else
        buffer_format(&line, ",\"token\":\"%s\",\"jobs\":[", json_string_value(token));
    for (size_t job = first_of_part(self, part); job < self->part_ends[part]; job++) {
        buffer_add(&line, self->jobs.json.data + start_of(self, job), start_of(self, job + 1) - start_of(self, job));
        add_references(self, job, &line);
    }
    buffer_truncate(&line, line.size - strlen(","));
    buffer_add_text(&line, "]}\n");
    link_send_line(&self->jobd, &line);
    buffer_free(&line);
    json_decref(token);
}

/* The daemon counts the jobs of one request; the user counts lines. */
static _Noreturn void die_of_bad_part(const batch *self, size_t part, const json_t *reply) {
    const json_t *error = json_object_get(reply, "error");
    size_t job = first_of_part(self, part) + (size_t)integer_at(error, "index");
    if (*text_at(error, "cause") && job < self->jobs.count)
        die("%s: line %zu: %s; nothing was submitted", self->source, self->jobs.jobs[job].line,
            text_at(error, "cause"));
    die("%s; nothing was submitted", reply_error_message(reply));
}

static void note_refusal(batch *self, size_t job, const char *reason) {
    if (!self->refused_lines.count)
        snprintf(self->refusal, sizeof self->refusal, "%s", reason);
    id_set_add(&self->refused_lines, (int64_t)self->jobs.jobs[job].line);
}

static void take_reply(batch *self, size_t part, json_t *reply) {
    size_t first = first_of_part(self, part);
    if (*reply_error_code(reply) && !part)
        die_of_bad_part(self, part, reply);
    for (size_t job = first; *reply_error_code(reply) && job < self->part_ends[part]; job++)
        note_refusal(self, job, reply_error_message(reply));
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(reply, "refused"), index, item)
        note_refusal(self, first + (size_t)integer_at(item, "index"), reply_error_message(item));
    json_array_foreach (json_object_get(reply, "discarded"), index, item)
        note_refusal(self, first + (size_t)json_integer_value(item), "the pool is full, and its policy is to discard");
    json_array_foreach (json_object_get(reply, "ids"), index, item)
        self->ids[first + index] = json_integer_value(item);
    id_set_from_json(&self->displaced, json_object_get(reply, "displaced"));
    json_decref(reply);
}

static void submit_parts(batch *self, bool lines_name_things) {
    /* Such lines may name a pool or a job that does not exist, which only the daemon knows. */
    for (size_t part = 1; lines_name_things && part < self->part_count; part++) {
        send_part(self, part, true);
        json_t *reply = link_receive(&self->jobd);
        if (*reply_error_code(reply))
            die_of_bad_part(self, part, reply);
        json_decref(reply);
    }
    self->ids = memory_zeroed(self->jobs.count * sizeof *self->ids);
    for (size_t answered = 0, sent = 0; answered < self->part_count; answered++) {
        /* The first goes alone: if it is refused, nothing must follow. All do if they need the ids of those before. */
        while (sent < self->part_count &&
               sent < answered + (answered && !json_object_size(self->jobs.references) ? PARTS_IN_FLIGHT : 1))
            send_part(self, sent++, false);
        take_reply(self, answered, link_receive(&self->jobd));
    }
    for (size_t job = 0; job < self->jobs.count; job++) {
        if (id_set_contains(&self->displaced, self->ids[job]))
            note_refusal(self, job, "the pool is full, and its policy is to discard the oldest");
        if (self->ids[job])
            self->ids[self->id_count++] = self->ids[job];
    }
}

static void report_refusals(const batch *self) {
    const id_set *lines = &self->refused_lines;
    say("%" PRId64 " of %zu jobs were refused: %s", id_set_size(lines), self->jobs.count, self->refusal);
    fputs("jobctl: refused lines:", stderr);
    for (const id_range *range = lines->ranges; range < lines->ranges + lines->count; range++) {
        fprintf(stderr, "%s %" PRId64, range == lines->ranges ? "" : ",", range->first);
        if (range->last > range->first)
            fprintf(stderr, "-%" PRId64, range->last);
    }
    fputc('\n', stderr);
}

static void report_ids(const batch *self, const invocation *command) {
    if (option_is_on(command, "json")) {
        json_t *ids = json_array();
        for (size_t i = 0; i < self->id_count; i++)
            json_array_append_new(ids, json_integer(self->ids[i]));
        json_t *object = json_pack("{soso}", "batch", text_to_json(self->name.data, self->name.size), "ids", ids);
        print_json(object);
        json_decref(object);
        return;
    }
    bool is_watched = isatty(STDOUT_FILENO);
    for (size_t i = 0; !is_watched && i < self->id_count; i++)
        printf("%" PRId64 "\n", self->ids[i]);
    if (self->id_count && (is_watched || isatty(STDERR_FILENO)))
        say("submitted jobs %" PRId64 " to %" PRId64 " as batch %s", self->ids[0], self->ids[self->id_count - 1],
            self->name.data);
}

static int wait_for_batch(batch *self, const invocation *command) {
    id_set ids = {0};
    for (size_t i = 0; i < self->id_count; i++)
        id_set_add(&ids, self->ids[i]);
    set_wait plan = {.ids = &ids,
                     .batch = self->name.data,
                     .timeout = UNSET,
                     .fails_fast = option_is_on(command, "fail-fast"),
                     .prints_json = option_is_on(command, "json"),
                     .print_order = self->ids,
                     .print_count = option_is_on(command, "print") ? self->id_count : 0};
    int status = ids.count ? set_wait_run(&plan, &self->jobd) : 0;
    id_set_free(&ids);
    return status;
}

int verb_batch(const invocation *command) {
    static batch self;
    bool waits = option_is_on(command, "wait") || option_is_on(command, "print") || option_is_on(command, "fail-fast");
    read_jobs(&self, command, waits);
    split_into_parts(&self);
    submit_parts(&self, option_is_on(command, "jsonl"));
    if (self.refused_lines.count)
        report_refusals(&self);
    if (waits)
        return wait_for_batch(&self, command) || self.refused_lines.count;
    report_ids(&self, command);
    return self.refused_lines.count ? EXIT_REFUSED : 0;
}
