#include "proto/base/problem.h"

#include "proto/base/text.h"

#include <stdarg.h>
#include <stdio.h>

void problem_set(problem *self, problem_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    self->code = code;
    self->prefix_length = self->job_number = 0;
    self->field = NULL;
    vsnprintf(self->message, sizeof self->message, format, arguments);
    va_end(arguments);
}

void problem_prefix(problem *self, const char *format, ...) {
    problem inner = *self;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->message, sizeof self->message, format, arguments);
    va_end(arguments);
    size_t length = self->prefix_length = strlen(self->message);
    self->job_number = 0;
    snprintf(self->message + length, sizeof self->message - length, "%.*s", (int)(sizeof self->message - length - 1),
             inner.message);
}

bool problem_blame_job(problem *self, size_t index) {
    problem_prefix(self, "job %zu: ", index + 1);
    self->job_number = index + 1;
    return false;
}

const char *problem_cause(const problem *self) {
    return self->message + self->prefix_length;
}

const char *problem_code_name(problem_code code) {
    static const char *const names[] = {"badRequest", "tooLarge", "notFound", "denied",  "rejected",
                                        "shutdown",   "conflict", "deadlock", "timeout", "storage"};
    return names[code];
}

static json_t *escaped(const char *text) {
    buffer safe = {0};
    text_escape(&safe, text, strlen(text));
    json_t *string = json_string(safe.data);
    buffer_free(&safe);
    return string;
}

json_t *problem_to_json(const problem *self) {
    json_t *error = json_pack("{sssoss*}", "code", problem_code_name(self->code), "message", escaped(self->message),
                              "field", self->field);
    if (self->job_number)
        json_object_update_new(error, json_pack("{sIso}", "index", (json_int_t)self->job_number - 1, "cause",
                                                escaped(problem_cause(self))));
    return error;
}

json_t *problem_to_reply(const problem *self) {
    return json_pack("{sbso}", "ok", false, "error", problem_to_json(self));
}

problem_code problem_code_from_name(const char *name) {
    problem_code code = 0;
    while (code < PROBLEM_STORAGE && (!name || strcmp(problem_code_name(code), name) != 0))
        code++;
    return code;
}

void problem_append(problem *self, const char *text) {
    size_t length = strlen(self->message);
    snprintf(self->message + length, sizeof self->message - length, "%s", text);
}
