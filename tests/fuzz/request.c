/* A request line, as far as the event loop takes it; and a batch's input, which holds the same jobs. */
#include "client/batch_input.h"
#include "client/template.h"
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

static void parse_batch(input_kind kind, const uint8_t *data, size_t size) {
    buffer input = text_of(data, size);
    buffer template = {0};
    job_spec defaults;
    fields_init(JOB_FIELDS, &defaults);
    batch_jobs jobs = {0};
    problem why;
    if (kind != INPUT_VALUES_FOR_SHELL || (size < 200 && template_from_shell_text(input.data, &template, &why)))
        batch_input_parse(&(input_format){kind, '\n', &template, &defaults}, &input, &jobs, &why);
    batch_jobs_free(&jobs);
    buffer_free(&template);
    buffer_free(&input);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    buffer line = text_of(data, size);
    parse_request(&line);
    buffer_free(&line);
    parse_batch(INPUT_COMMANDS, data, size);
    parse_batch(INPUT_JSON_LINES, data, size);
    parse_batch(INPUT_VALUES_FOR_SHELL, data, size);
    return 0;
}
