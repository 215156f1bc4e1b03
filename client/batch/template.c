#include "client/batch/template.h"

#include "proto/base/memory.h"
#include "proto/base/shell_text.h"
#include "proto/base/text.h"

#include <inttypes.h>

#define SLOT_IN_SHELL "${JOBD_SLOT}"

static bool check_placeholder(const template *self, const placeholder *found, const column_set *columns, problem *why) {
    if (found->kind == STANDS_FOR_SLOT && self->kind != TEMPLATE_SHELL)
        return FAIL_BAD(why, "{%%} is known only once the job starts, so it needs shell text, as in --shell "
                             "'PORT=80{%%} serve {}'; a program finds the slot in $JOBD_SLOT");
    if (found->kind == STANDS_FOR_COLUMN && (size_t)imaxabs(found->column) > columns->count)
        return FAIL_BAD(why,
                        "%.*s names a column, but there %s only %zu. If you mean the text itself, pass it with --env; "
                        "in a regular expression, {%" PRId64 ",%" PRId64 "} does the same",
                        (int)found->length, found->start, columns->count == 1 ? "is" : "are", columns->count,
                        found->column, found->column);
    return true;
}

static bool add_pieces(template *self, const char *text, const column_set *columns, problem *why) {
    for (const char *at = text;;) {
        placeholder found = placeholder_find(text, at, columns);
        self->pieces = memory_grow(self->pieces, self->count, sizeof *self->pieces);
        self->pieces[self->count++] =
            (template_piece){at, found.start ? (size_t)(found.start - at) : strlen(at), found};
        if (!found.start)
            return true;
        if (!check_placeholder(self, &found, columns, why))
            return false;
        self->has_placeholder = true;
        self->names_column = self->names_column || found.kind == STANDS_FOR_COLUMN;
        at = found.start + found.length;
    }
}

bool template_from_plain_text(template *out, const char *text, const column_set *columns, problem *why) {
    out->kind = TEMPLATE_PLAIN;
    return add_pieces(out, text, columns, why);
}

static const char *danger_here(const shell_scanner *self, char previous) {
    const char *open = self->open.size ? self->open.data : "";
    if (self->too_subtle)
        return self->too_subtle;
    if (previous == '\\' || previous == '$')
        return previous == '$' ? "after $" : "after a backslash";
    if (strpbrk(open, "'\""))
        return "inside quotes";
    if (strchr(open, SHELL_IN_COMMENT))
        return "in a comment";
    return open[strspn(open, ")")] ? "inside `...`, ${...} or $((...))" : NULL;
}

static bool check_place(const shell_scanner *context, const placeholder *found, char previous, problem *why) {
    bool is_literal = previous == '\\' || (context->open.size && context->open.data[context->open.size - 1] == '\'');
    if (found->kind == STANDS_FOR_SLOT && is_literal)
        return FAIL_BAD(why, "{%%} stands for $JOBD_SLOT, so write it bare or inside double quotes");
    const char *danger = placeholder_is_value(found) ? danger_here(context, previous) : NULL;
    return !danger || FAIL_BAD(why,
                               "%.*s stands %s, where a value could run as code. It is quoted for you, so write it "
                               "bare: --shell 'gzip <{} >{}.gz', or --shell 'v={}; echo \"it is $v\"'",
                               (int)found->length, found->start, danger);
}

/* The word that is being read, outside quotes. */
typedef struct {
    const char *start;
    bool is_redirected;
} shell_word;

static void follow_words(shell_word *word, const shell_scanner *context, const char *at) {
    if ((context->open.size && context->open.data[strspn(context->open.data, ")")]) || !strchr(" \t\n;&|(<>", *at))
        return;
    word->is_redirected = strchr("<>", *at) || (word->is_redirected && word->start == at && *at != '(');
    word->start = at + 1;
}

/* There the second of several values would be taken for the command. */
static bool check_for_several(const shell_word *word, const placeholder *found, char previous, problem *why) {
    size_t name = strspn(word->start, LETTERS_AND_DIGITS "_+");
    return !(word->is_redirected || previous == ')' || (name && word->start[name] == '=')) ||
           FAIL_BAD(why,
                    "%.*s stands for several words here, and an assignment or a redirection takes one; name a column, "
                    "as in {1}",
                    (int)found->length, found->start);
}

static bool check_places(const char *text, const column_set *columns, problem *why) {
    shell_scanner context = {0};
    shell_word word = {text, false};
    bool has_several = columns->count > 1 && columns->count != UNKNOWN_COLUMNS;
    placeholder next = placeholder_find(text, text, columns);
    bool is_safe = true;
    for (const char *at = text; next.start && is_safe;) {
        char previous = (char)(at == text ? ' ' : at[-1]);
        context.stop = next.start;
        if (at < next.start) {
            follow_words(&word, &context, at);
            at = shell_scanner_step(&context, at, previous);
            continue;
        }
        is_safe = check_place(&context, &next, previous, why) &&
                  (!has_several || next.kind != STANDS_FOR_ALL || check_for_several(&word, &next, previous, why));
        at += next.length;
        next = placeholder_find(text, at, columns);
    }
    buffer_free(&context.open);
    return is_safe;
}

/* The template has one piece so far. */
static bool append_to_shell_text(template *self, const column_set *columns, problem *why) {
    template_piece *text = self->pieces;
    while (text->length && strchr(" \t\r\n", text->text[text->length - 1]))
        text->length--;
    if (!text->length || strchr(";&|", text->text[text->length - 1]))
        return FAIL_BAD(why, "the value would be run as a command; put {} where it belongs");
    char *whole = memory_format("%.*s {}", (int)text->length, text->text);
    bool is_safe = check_places(whole, columns, why) && add_pieces(self, " {}", columns, why);
    free(whole);
    return is_safe;
}

bool template_from_shell_text(template *out, const char *text, const column_set *columns, bool appends, problem *why) {
    out->kind = TEMPLATE_SHELL;
    if (!add_pieces(out, text, columns, why))
        return false;
    return appends && !out->has_placeholder ? append_to_shell_text(out, columns, why)
                                            : check_places(text, columns, why);
}

static bool is_shell(const char *word) {
    static const char *const shells[] = {"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh"};
    const char *slash = strrchr(word, '/');
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (strcmp(slash ? slash + 1 : word, shells[i]) == 0)
            return true;
    return false;
}

static bool takes_value(const char *word, const column_set *columns) {
    placeholder found = placeholder_find(word, word, columns);
    while (found.start && !placeholder_is_value(&found))
        found = placeholder_find(word, found.start + found.length, columns);
    return found.start;
}

/* Whether the shell whose arguments start here gets a value in its script; it may be the one that is appended. */
static bool gets_value_as_script(char *const *words, size_t count, const column_set *columns) {
    bool has_script = false;
    size_t at = 0;
    for (; at < count && (words[at][0] == '-' || words[at][0] == '+') && !takes_value(words[at], columns); at++) {
        bool is_cluster = words[at][1] != '-';
        has_script = has_script || (is_cluster && strchr(words[at], 'c')) || strcmp(words[at], "--command") == 0;
        at += (is_cluster && strpbrk(words[at], "oO")) || strstr(words[at], "file"); /* these take an argument */
    }
    return has_script && (at >= count || takes_value(words[at], columns));
}

bool template_from_words(template *out, char *const *words, size_t count, const column_set *columns, bool appends,
                         problem *why) {
    out->kind = TEMPLATE_WORDS;
    for (size_t i = 0; i < count; i++) {
        if (is_shell(words[i]) && gets_value_as_script(words + i + 1, count - i - 1, columns))
            return FAIL_BAD(why,
                            "{} stands in the script of `%s -c`, where a value would run as code. Use --shell "
                            "'gzip <{} >{}.gz', or pass it as an argument: -- sh -c 'gzip \"$1\"' sh {}",
                            words[i]);
        if (!add_pieces(out, words[i], columns, why))
            return false;
    }
    return !appends || out->has_placeholder || add_pieces(out, "{}", columns, why);
}

static void add_value(const template *self, const char *value, path_part part, buffer *out) {
    buffer bare = {0};
    placeholder_add_part(self->kind == TEMPLATE_SHELL ? &bare : out, value, part);
    if (self->kind == TEMPLATE_SHELL)
        text_shell_quote(out, bare.data);
    buffer_free(&bare);
}

static bool fill_in(const template *self, const placeholder *place, const job_values *values, buffer *out,
                    problem *why) {
    size_t count = job_values_count(values);
    if (place->kind == STANDS_FOR_NUMBER) {
        buffer_format(out, "%zu", values->number);
    } else if (place->kind == STANDS_FOR_SLOT) {
        buffer_add_text(out, SLOT_IN_SHELL);
    } else if (place->kind == STANDS_FOR_ALL) {
        for (size_t i = 0; i < count; i++) {
            buffer_add(out, self->kind == TEMPLATE_WORDS ? "" : " ", i > 0);
            add_value(self, job_values_at(values, i), place->part, out);
        }
    } else if ((size_t)imaxabs(place->column) <= count) {
        size_t index = place->column > 0 ? (size_t)place->column - 1 : count - (size_t)-place->column;
        add_value(self, job_values_at(values, index), place->part, out);
    } else if (values->is_short) {
        add_value(self, "", PART_WHOLE, out);
    } else {
        return FAIL_BAD(why, "it has %zu column%s, and so no %.*s", count, count == 1 ? "" : "s", (int)place->length,
                        place->start);
    }
    return true;
}

bool template_fill(const template *self, const job_values *values, buffer *out, problem *why) {
    for (const template_piece *piece = self->pieces; piece < self->pieces + self->count; piece++) {
        buffer_add(out, piece->text, piece->length);
        if (!piece->then.start)
            buffer_add(out, "", self->kind == TEMPLATE_WORDS);
        else if (!fill_in(self, &piece->then, values, out, why))
            return false;
    }
    return true;
}

const placeholder *template_find_column(const template *self, size_t index, size_t count) {
    for (const template_piece *piece = self->pieces; piece < self->pieces + self->count; piece++) {
        const placeholder *place = &piece->then;
        if (place->start && placeholder_is_value(place) &&
            (place->kind == STANDS_FOR_ALL || place->column == (int64_t)index + 1 ||
             place->column == (int64_t)index - (int64_t)count))
            return place;
    }
    return NULL;
}

void template_free(template *self) {
    free(self->pieces);
}
