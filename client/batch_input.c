#include "client/batch_input.h"

#include "client/leftovers.h"
#include "client/slips.h"
#include "client/template.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"

static bool add_argument(buffer *json, const buffer *argument, problem *why) {
    if (argument->size > LONGEST_ARGUMENT)
        return FAIL(why, PROBLEM_TOO_LARGE,
                    "%zu bytes are more than the 128 KiB that Linux allows for a command or an argument",
                    argument->size);
    frame_add_bytes(json, argument->data, argument->size);
    return true;
}

static bool add_command(buffer *json, const buffer *command, problem *why) {
    buffer_add_text(json, "{\"command\":");
    bool fits = add_argument(json, command, why);
    buffer_add_text(json, "}");
    return fits;
}

static bool add_for_value(const input_format *format, const char *value, buffer *json, problem *why) {
    buffer filled = {0};
    bool valid = true;
    if (format->kind == INPUT_VALUES_FOR_SHELL) {
        template_fill(&filled, format->template->data, value, true);
        valid = add_command(json, &filled, why);
    } else {
        BUFFER_EACH_WORD (word, format->template) {
            bool is_program = word == format->template->data;
            buffer_truncate(&filled, 0);
            template_fill(&filled, word, value, false);
            buffer_add_text(json, is_program ? "{\"argv\":[" : ",");
            valid = valid && add_argument(json, &filled, why) &&
                    (filled.size || !is_program || FAIL_BAD(why, "the program's name is empty"));
        }
        buffer_add_text(json, "]}");
    }
    buffer_free(&filled);
    return valid;
}

static void anchor_directory(json_t *object, job_spec *own, const job_spec *defaults) {
    if (!own->cwd.data || *own->cwd.data == '/' || !defaults->cwd.data)
        return;
    buffer whole = {0};
    buffer_format(&whole, "%s/%s", defaults->cwd.data, own->cwd.data);
    buffer_free(&own->cwd);
    own->cwd = whole;
    json_object_set_new(object, "cwd", text_to_json(whole.data, whole.size));
}

static units_text key_of(size_t job) {
    units_text key;
    snprintf(key.text, sizeof key.text, "%zu", job);
    return key;
}

json_t *batch_jobs_references_of(const batch_jobs *self, size_t job) {
    return json_object_size(self->references) ? json_object_get(self->references, key_of(job).text) : NULL;
}

/* Moves the field into the job's references, if it has names. */
static bool take_names(batch_jobs *out, json_t *object, const char *field_name, problem *why) {
    const json_t *items = json_object_get(object, field_name);
    bool has_names = false;
    for (size_t i = 0; i < json_array_size(items); i++)
        has_names = has_names || json_is_string(json_array_get(items, i));
    if (!has_names)
        return true;
    if (!batch_jobs_references_of(out, out->count))
        json_object_set_new(out->references, key_of(out->count).text, json_object());
    json_t *parents = json_array();
    json_object_set_new(batch_jobs_references_of(out, out->count), field_name, parents);
    for (size_t i = 0; i < json_array_size(items); i++) {
        json_t *item = json_array_get(items, i);
        json_t *lines = json_is_string(item) ? json_object_get(out->by_name, json_string_value(item)) : NULL;
        if (json_is_string(item) && !lines)
            return FAIL_BAD(why, "%s: no earlier line has the name \"%.80s\"", field_name, json_string_value(item));
        if (!lines && json_integer_value(item) < 1)
            return FAIL_BAD(why, "%s: must hold only job ids, and names of earlier lines", field_name);
        (lines ? json_array_extend : json_array_append)(parents, lines ? lines : item);
        if (json_array_size(parents) > MOST_JOBS_IN_A_REQUEST)
            return FAIL(why, PROBLEM_TOO_LARGE, "%s: may name at most %d jobs", field_name, MOST_JOBS_IN_A_REQUEST);
    }
    json_object_del(object, field_name);
    return true;
}

static bool take_references(batch_jobs *out, json_t *object, problem *why) {
    EACH_AFTER_KIND (kind)
        if (!take_names(out, object, job_spec_after_field(kind)->name, why))
            return false;
    const char *name = json_string_value(json_object_get(object, "name"));
    if (name && !json_object_get(out->by_name, name))
        json_object_set_new(out->by_name, name, json_array());
    if (name)
        json_array_append_new(json_object_get(out->by_name, name), json_integer(-1 - (json_int_t)out->count));
    return true;
}

/* Only of the first lines, since it would double the time for a long list. */
static void check_program(const input_format *format, const batch_jobs *so_far, const job_spec *spec) {
    enum { MOST_CHECKED = 100 };
    if (format->checks_programs && so_far->count < MOST_CHECKED && !batch_jobs_references_of(so_far, so_far->count))
        slips_warn_of_missing_program(spec);
}

static bool add_object(const input_format *format, const char *line, size_t length, size_t number, batch_jobs *out,
                       problem *why) {
    if (line[strspn(line, " \t")] == '[')
        return FAIL_BAD(
            why, "this is a JSON array, and --jsonl takes one object on each line; `jq -c '.[]'` makes that of it");
    json_t *object = frame_parse(line, length, why);
    if (!object)
        problem_append(why, text_note_no_break_space(line));
    /* What an onRejected hook has parked is a whole request. */
    const char *op = json_string_value(json_object_get(object, "op"));
    if (op && strcmp(op, "submit") == 0)
        json_object_del(object, "op");
    job_spec own;
    fields_init(JOB_FIELDS, &own);
    bool valid = object && take_references(out, object, why) && fields_parse(JOB_FIELDS, &own, object, "field", why);
    if (valid) {
        anchor_directory(object, &own, format->defaults);
        job_spec whole = job_spec_with_defaults(&own, format->defaults);
        valid = job_spec_check(&whole, why);
        if (valid && !own.env.data) {
            whole.env = format->defaults->env;
            check_program(format, out, &whole);
        }
        leftovers_warn_ahead(whole.command.data, &whole, number);
        text_add_json(&out->json, object);
    }
    fields_free(JOB_FIELDS, &own);
    json_decref(object);
    return valid;
}

/* Adds nothing for a line that holds no job. */
static bool add_line(const input_format *format, char *line, size_t length, size_t number, batch_jobs *out,
                     problem *why) {
    buffer *json = &out->json;
    bool is_value = format->kind >= INPUT_VALUES_FOR_WORDS;
    if (strlen(line) < length)
        return FAIL_BAD(why, is_value ? "it holds a NUL; for values that end with one, add -0"
                                      : "it holds a NUL; save the file as UTF-8, not UTF-16");
    if (is_value)
        return add_for_value(format, line, json, why);
    size_t mark = text_bom_length(line, length); /* on any line, since files get joined */
    line += mark;
    length -= mark;
    while (length && line[length - 1] == '\r')
        line[--length] = '\0';
    if (strchr(line, '\r'))
        return FAIL_BAD(why, "a carriage return stands inside it; save the file with LF or CRLF line ends");
    char first = line[strspn(line, " \t")];
    if (!first || first == '#')
        return true;
    if (format->kind == INPUT_JSON_LINES)
        return add_object(format, line, length, number, out, why);
    leftovers_warn_ahead(line, format->defaults, number);
    if (format->checks_programs) {
        job_spec whole = *format->defaults;
        whole.command = (buffer){line, length, 0};
        check_program(format, out, &whole);
    }
    return add_command(json, &(buffer){line, length, 0}, why);
}

bool batch_input_parse(const input_format *format, buffer *input, batch_jobs *out, problem *why) {
    *out = (batch_jobs){.references = json_object(), .by_name = json_object()};
    size_t number = 1;
    for (size_t at = 0; at < input->size; number++) {
        char *line = input->data + at;
        const char *end = memchr(line, format->separator, input->size - at);
        size_t length = end ? (size_t)(end - line) : input->size - at;
        line[length] = '\0';
        at += length + 1;
        size_t before = out->json.size;
        if (!add_line(format, line, length, number, out, why))
            return FAIL_AT(why, "line %zu: ", number);
        if (out->json.size == before)
            continue;
        buffer_add_text(&out->json, ",");
        out->jobs = memory_grow(out->jobs, out->count, sizeof *out->jobs);
        out->jobs[out->count++] = (batch_job){out->json.size, number};
    }
    return true;
}

void batch_jobs_free(batch_jobs *self) {
    buffer_free(&self->json);
    free(self->jobs);
    json_decref(self->references);
    json_decref(self->by_name);
}
