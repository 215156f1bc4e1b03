/* A request line, as far as the event loop takes it; and a batch's input, which holds the same jobs. */
#include "client/batch/csv_list.h"
#include "client/batch/job_lines.h"
#include "client/batch/template.h"
#include "daemon/pools/resources.h"
#include "daemon/server/dispatch.h"
#include "daemon/server/handlers.h"
#include "proto/base/memory.h"
#include "proto/frame.h"
#include "tests/fuzz/fuzz.h"

static void check_round_trip(const job_spec *spec) {
    json_t *first = fields_to_json(JOB_FIELDS, spec);
    job_spec again;
    fields_init(JOB_FIELDS, &again);
    problem why;
    require(fields_parse(JOB_FIELDS, &again, first, "field", &why));
    json_t *second = fields_to_json(JOB_FIELDS, &again);
    require(json_equal(first, second));
    json_decref(first);
    json_decref(second);
    fields_free(JOB_FIELDS, &again);
}

static void parse_request(const buffer *line) {
    static client asker = {.uid = 1, .is_allowed = true};
    asker.is_owner = line->size % 2;
    call *request = call_create();
    request->client = &asker;
    json_t *object = frame_parse(line->data, line->size, &request->why);
    if (!object || !dispatch_parse(request, object, false)) {
        json_t *reply = problem_to_reply(&request->why);
        require(*json_string_value(json_object_get(json_object_get(reply, "error"), "message")));
        json_decref(reply);
    } else if (request->op->release == op_submit_release && !((submission *)request->state)->is_batch) {
        check_round_trip(&((submission *)request->state)->jobs->spec);
    }
    json_decref(object);
    call_free(request);
}

static void parse_lines(bool is_json, const uint8_t *data, size_t size) {
    buffer input = text_of(data, size);
    job_spec defaults;
    fields_init(JOB_FIELDS, &defaults);
    job_lines jobs;
    job_lines_parse(&(line_format){is_json, '\n', &defaults, false}, &input, &jobs, &(problem){0});
    job_lines_free(&jobs);
    buffer_free(&input);
}

/* The same bytes serve as a CSV file, as shell text for its columns, and as a plain list. */
static void parse_values(const uint8_t *data, size_t size) {
    buffer input = text_of(data, size);
    problem why;
    value_list rows = {0};
    require(!csv_list_parse(&rows, 0, &input, &why) || !rows.uneven_line);
    template command = {0};
    buffer filled = {0};
    const char *values[] = {"a/b.c", "'"};
    job_values job = {{(char *)values, sizeof values, 0}, 1, false};
    if (template_from_shell_text(&command, input.data, &(column_set){2, rows.names}, true, &why))
        require(template_fill(&command, &job, &filled, &why));
    value_list lines = {0};
    value_list_parse(&lines, (list_format){false, ','}, &input, &why);
    value_list_free(&lines);
    value_list_free(&rows);
    template_free(&command);
    buffer_free(&filled);
    buffer_free(&input);
}

static bool list_one_gpu(buffer *devices, problem *why) {
    (void)why;
    buffer_add_text(devices, "0");
    return true;
}

/* A job that needs a GPU has the daemon ask for their list. */
__attribute__((constructor)) static void set_up(void) {
    resources_init(list_one_gpu);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer line = text_of(data, size);
    parse_request(&line);
    buffer_free(&line);
    parse_lines(false, data, size);
    parse_lines(true, data, size);
    parse_values(data, size);
    return 0;
}
