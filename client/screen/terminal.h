/* How jobctl speaks to a person: messages, colour, and users' text made safe to show. jobctl has one thread. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/members.h"
#include "proto/describe.h"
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

/* Prints the value on one line. */
void print_json(const json_t *value);
