/* How jobctl speaks to a person: messages, colour, and users' text made safe to show. jobctl has one thread. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/members.h"
#include "proto/field.h"

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

enum { EXIT_USAGE = 2, EXIT_REFUSED = 75, EXIT_TIMED_OUT = 124, EXIT_NO_STATUS = 125 };

/* What `die` exits with: 1, unless the verb's own statuses need that for the job. */
extern int failure_status;

/* Printed by `die` after its message, if set. */
extern const char *last_words;

/* One line on stderr. */
void say(const char *format, ...) __attribute__((format(printf, 1, 2)));
_Noreturn void die_with(int status, const char *format, ...) __attribute__((format(printf, 2, 3)));
#define die(...) die_with(failure_status, __VA_ARGS__)

/* Asks on stderr, and reads the answer from stdin. */
bool terminal_confirm(const char *question);

/* 0 if the stream is not a terminal. */
int terminal_width(FILE *stream);

/* The width of as much of the text as fits in `most` columns, whose length goes to `bytes`. It needs a UTF-8 locale. */
int terminal_measure(const char *text, int most, size_t *bytes);

typedef enum { PLAIN, BOLD, DIM, RED, GREEN, YELLOW, CYAN } colour;

/* The escape sequence; empty where colour is not wanted. */
const char *terminal_colour(FILE *stream, colour chosen);
colour colour_of_state(const char *state);

/* Appends a value of a reply, escaped. Nothing for null. */
void describe_value(buffer *out, const json_t *value);
void describe_field(buffer *out, const field *entry, const json_t *value);

/* An amount of a resource or its devices; and an object of those, as in "cpus=4 gpus=[0,3]". */
void describe_amount(buffer *out, const char *resource, const json_t *amount);
void describe_needs(buffer *out, json_t *needs);
/* Not escaped. */
void describe_words_for_shell(buffer *out, const json_t *words);
/* Appends what a job runs, as a shell would take it, escaped. */
void describe_program(buffer *out, const json_t *job);

/* Appends how a job ended or stands, as in "failed with exit code 3". */
void describe_outcome(buffer *out, const json_t *job);

/* Prints the value on one line. */
void print_json(const json_t *value);
