#include "client/batch/job_lines.h"

#include "client/batch/line_reader.h"
#include "client/leftovers.h"
#include "client/slips.h"
#include "proto/base/environment.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"

bool job_lines_add_argument(buffer *json, const char *text, size_t size, problem *why) {
    if (size > LONGEST_ARGUMENT)
        return FAIL(why, PROBLEM_TOO_LARGE,
                    "%zu bytes are more than the 128 KiB that Linux allows for a command or an argument", size);
    frame_add_bytes(json, text, size);
    return true;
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

json_t *job_lines_references_of(const job_lines *self, size_t job) {
    return json_object_size(self->references) ? json_object_get(self->references, key_of(job).text) : NULL;
}

/* Moves the field into the job's references, if it has names. */
static bool take_names(job_lines *out, json_t *object, const char *field_name, problem *why) {
    const json_t *items = json_object_get(object, field_name);
    bool has_names = false;
    for (size_t i = 0; i < json_array_size(items); i++)
        has_names = has_names || json_is_string(json_array_get(items, i));
    if (!has_names)
        return true;
    if (!job_lines_references_of(out, out->count))
        json_object_set_new(out->references, key_of(out->count).text, json_object());
    json_t *parents = json_array();
    json_object_set_new(job_lines_references_of(out, out->count), field_name, parents);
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

static bool take_references(job_lines *out, json_t *object, problem *why) {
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
static void check_program(const line_format *format, const job_lines *so_far, const job_spec *spec) {
    enum { MOST_CHECKED = 100 };
    if (format->checks_programs && so_far->count < MOST_CHECKED && !job_lines_references_of(so_far, so_far->count))
        slips_warn_of_missing_program(spec);
}

static bool add_object(const line_format *format, const char *line, size_t length, size_t number, job_lines *out,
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
static bool add_line(const line_format *format, const buffer *line, size_t number, job_lines *out, problem *why) {
    char first = line->data[strspn(line->data, " \t\n")];
    if (!first || first == '#')
        return true;
    if (format->is_json)
        return add_object(format, line->data, line->size, number, out, why);
    leftovers_warn_ahead(line->data, format->defaults, number);
    if (format->checks_programs) {
        job_spec whole = *format->defaults;
        whole.command = *line;
        check_program(format, out, &whole);
    }
    buffer_add_text(&out->json, "{\"command\":");
    bool fits = job_lines_add_argument(&out->json, line->data, line->size, why);
    buffer_add_text(&out->json, "}");
    return fits;
}

bool job_lines_parse(const line_format *format, buffer *input, job_lines *out, problem *why) {
    *out = (job_lines){.references = json_object(), .by_name = json_object()};
    line_reader lines = {.input = input, .separator = format->separator};
    for (buffer line; line_reader_next(&lines, &line);) {
        size_t before = out->json.size;
        if (!line_reader_tidy(&lines, &line, "", why) || !add_line(format, &line, lines.number, out, why))
            return FAIL_AT(why, "line %zu: ", lines.number);
        if (out->json.size == before)
            continue;
        out->jobs = memory_grow(out->jobs, out->count, sizeof *out->jobs);
        out->jobs[out->count++] = (job_line){out->json.size, lines.number};
    }
    return true;
}

void job_lines_add_json(const job_lines *self, size_t job, buffer *out) {
    size_t start = job ? self->jobs[job - 1].end : 0;
    buffer_add(out, self->json.data + start, self->jobs[job].end - start);
}

void job_lines_free(job_lines *self) {
    buffer_free(&self->json);
    free(self->jobs);
    json_decref(self->references);
    json_decref(self->by_name);
}
