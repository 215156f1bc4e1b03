/* A command or an option with placeholders in it, to be filled with one job's values after another. A value always
 * stays data: in shell text it is quoted, and a place where quoting would not protect it is refused.
 * Pure functions. A template starts as zero and points into its text. The holder calls template_free, also after a
 * failure. */
#pragma once

#include "client/batch/placeholder.h"
#include "proto/base/problem.h"

typedef enum { TEMPLATE_PLAIN, TEMPLATE_SHELL, TEMPLATE_WORDS } template_kind;

typedef struct {
    const char *text;
    size_t length;
    placeholder then; /* without one, the piece ends a word or the template */
} template_piece;

typedef struct {
    template_kind kind;
    template_piece *pieces;
    size_t count;
    bool has_placeholder;
    bool names_column;
} template;

/* With `appends`, a command without any placeholder gets {} at its end. */
bool template_from_shell_text(template *out, const char *text, const column_set *columns, bool appends, problem *why);
bool template_from_words(template *out, char *const *words, size_t count, const column_set *columns, bool appends,
                         problem *why);
bool template_from_plain_text(template *out, const char *text, const column_set *columns, problem *why);

/* Appends the filled text, or the words with a NUL after each. It fails for a column that the job lacks. */
bool template_fill(const template *self, const job_values *values, buffer *out, problem *why);
/* The first placeholder that takes this one, from 0, of so many columns; or NULL. */
const placeholder *template_find_column(const template *self, size_t index, size_t count);
void template_free(template *self);
