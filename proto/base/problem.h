/* An error as a value: one of the protocol's codes, and a message for the user. Any thread; nothing to free. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

typedef enum {
    PROBLEM_BAD_REQUEST,
    PROBLEM_TOO_LARGE,
    PROBLEM_NOT_FOUND,
    PROBLEM_DENIED,
    PROBLEM_REJECTED,
    PROBLEM_SHUTDOWN,
    PROBLEM_CONFLICT,
    PROBLEM_DEADLOCK,
    PROBLEM_TIMEOUT,
    PROBLEM_STORAGE,
} problem_code;

typedef struct {
    problem_code code;
    char message[768];
    size_t prefix_length; /* of the place that was last put before the message */
    size_t job_number;    /* from 1, if that place is a job of the request */
    const char *field;    /* the request's field at fault, where the code alone would mislead; else NULL */
} problem;

void problem_set(problem *self, problem_code code, const char *format, ...) __attribute__((format(printf, 3, 4)));

/* Puts the place where it happened before the message. */
void problem_prefix(problem *self, const char *format, ...) __attribute__((format(printf, 2, 3)));

void problem_append(problem *self, const char *text);

/* The same as problem_prefix for the job at this index of a request, in a way that a program can read too. It is false.
 */
bool problem_blame_job(problem *self, size_t index);

/* The message without its last prefix. */
const char *problem_cause(const problem *self);

/* Each is false, so that a function can `return FAIL(...)`. */
#define FAIL(self, ...) (problem_set(self, __VA_ARGS__), false)
#define FAIL_BAD(self, ...) FAIL(self, PROBLEM_BAD_REQUEST, __VA_ARGS__)
#define FAIL_AT(self, ...) (problem_prefix(self, __VA_ARGS__), false)

const char *problem_code_name(problem_code code);

/* PROBLEM_STORAGE for a name that is no code, or NULL. */
problem_code problem_code_from_name(const char *name);

/* New references: {"code":...,"message":...}, and the whole reply that carries it. */
json_t *problem_to_json(const problem *self);
json_t *problem_to_reply(const problem *self);
