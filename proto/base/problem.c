#include "proto/base/problem.h"

#include "proto/base/text.h"

#include <stdarg.h>
#include <stdio.h>

void problem_set(problem *self, problem_code code, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    self->code = code;
    vsnprintf(self->message, sizeof self->message, format, arguments);
    va_end(arguments);
}

void problem_prefix(problem *self, const char *format, ...) {
    problem inner = *self;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(self->message, sizeof self->message, format, arguments);
    va_end(arguments);
    size_t length = strlen(self->message);
    snprintf(self->message + length, sizeof self->message - length, "%.*s", (int)(sizeof self->message - length - 1),
             inner.message);
}

const char *problem_code_name(problem_code code) {
    static const char *const names[] = {"badRequest", "tooLarge", "notFound", "denied",  "rejected",
                                        "shutdown",   "conflict", "deadlock", "timeout", "storage"};
    return names[code];
}

json_t *problem_to_json(const problem *self) {
    buffer message = {0};
    text_escape(&message, self->message, strlen(self->message));
    json_t *error = json_pack("{ssss}", "code", problem_code_name(self->code), "message", message.data);
    buffer_free(&message);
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
