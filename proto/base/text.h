/* Users' bytes on their way into JSON, a terminal or a shell. Any thread; results are appended to the caller's buffer.
 */
#pragma once

#include "proto/base/buffer.h"

#include <jansson.h>
#include <stdint.h>

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

/* The length of the UTF-8 character at the start of `data`, or 0 if there is no valid one. */
size_t text_decode(const char *data, size_t size, uint32_t *character);

/* Whether the bytes can be a JSON string here: UTF-8 without a NUL. */
bool text_is_plain(const char *data, size_t size);

/* A new string, or {"base64":...} for bytes that are not plain. */
json_t *text_to_json(const char *data, size_t size);
bool text_from_json(const json_t *value, buffer *out);

/* Appends the value on one line. */
void text_add_json(buffer *out, const json_t *value);

/* Appends the bytes with control characters, direction overrides and invalid UTF-8 written as escapes. */
void text_escape(buffer *out, const char *data, size_t size);

/* The same for a line of output, whose tabs stay. */
void text_escape_but_tabs(buffer *out, const char *data, size_t size);
/* A new string, which is text_escape's only if the bytes are not plain. */
json_t *text_to_json_escaped(const char *text);
/* Appends the word so that a POSIX shell reads it back as one word. */
void text_shell_quote(buffer *out, const char *word);

/* The length of the UTF-8 byte order mark that starts `data`: 3 or 0. */
size_t text_bom_length(const char *data, size_t size);

/* Drops a last character that is cut short, so that text does not turn into base64. */
void text_end_on_whole_character(buffer *data);

/* Appends the text in a form for comparing only: in lower case, and with a space for each NUL. */
void text_fold_case(buffer *out, const char *data, size_t size);

/* Appends a regular expression that finds the text in any letter case. It takes a byte that is not UTF-8 to be written
 * in octal, after a backslash. */
void text_add_pattern(buffer *out, const char *text);

/* A phrase to end a message with, if the text holds a no-break space; else "". */
const char *text_note_no_break_space(const char *text);

/* FNV-1a. */
uint64_t text_hash(const char *data, size_t size);

/* Finds the nearest of several names: start with the misspelt word, then offer each name. */
typedef struct {
    const char *word;
    const char *nearest;
    size_t distance;
} text_suggestion;
void text_suggest(text_suggestion *self, const char *name);

typedef struct {
    char text[112];
} text_hint;

/* "; the nearest is ", the name between these two marks; or "" if no name is near. */
text_hint text_suggestion_hint(const text_suggestion *self, const char *before, const char *after);
