#include "client/batch/placeholder.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <libgen.h>

#define DIGITS "0123456789"
#define NAME_LETTERS LETTERS_AND_DIGITS "_-"

/* Those of two characters come before those that they end with. */
static const char *const SUFFIXES[] = {
    [PART_WHOLE] = "", [PART_FOLDER] = "//", [PART_STEM] = "/.", [PART_BASE] = "/", [PART_WITHOUT_EXTENSION] = "."};

/* From 1, or 0. A name in the same letter case goes first. */
static int64_t find_name(const column_set *columns, const char *name, size_t length) {
    buffer wanted = {0};
    buffer folded = {0};
    text_fold_case(&wanted, name, length);
    int64_t column = 0;
    int64_t found = 0;
    BUFFER_EACH_WORD (each, &columns->names) {
        column++;
        buffer_truncate(&folded, 0);
        text_fold_case(&folded, each, strlen(each));
        if (*each && strcmp(folded.data, wanted.data) == 0 && (!found || strncmp(each, name, length) == 0))
            found = column;
    }
    buffer_free(&wanted);
    buffer_free(&folded);
    return found;
}

/* 0 unless all of it is a number. */
static int64_t read_number(const char *text, size_t length) {
    size_t sign = *text == '-';
    return length > sign && length < 10 && sign + strspn(text + sign, DIGITS) == length ? strtol(text, NULL, 10) : 0;
}

static bool read_inside(placeholder *out, const char *inside, size_t length, const column_set *columns) {
    if (length == 1 && (*inside == '#' || *inside == '%')) {
        out->kind = *inside == '#' ? STANDS_FOR_NUMBER : STANDS_FOR_SLOT;
        return true;
    }
    for (out->part = PART_WHOLE; out->part < COUNT_OF(SUFFIXES); out->part++) {
        size_t suffix = strlen(SUFFIXES[out->part]);
        if (suffix > length || strncmp(inside + length - suffix, SUFFIXES[out->part], suffix) != 0)
            continue;
        out->kind = suffix == length ? STANDS_FOR_ALL : STANDS_FOR_COLUMN;
        if (out->kind == STANDS_FOR_ALL)
            return true;
        int64_t number = columns->count ? read_number(inside, length - suffix) : 0;
        int64_t named =
            number && (size_t)llabs(number) <= columns->count ? 0 : find_name(columns, inside, length - suffix);
        out->column = named ? named : number;
        if (out->column)
            return true;
    }
    return false;
}

/* Of what stands between these braces; SIZE_MAX if they do not close. */
static size_t length_inside(const char *brace) {
    size_t length = strcspn(brace + 1, "{}");
    return brace[1 + length] == '}' ? length : SIZE_MAX;
}

placeholder placeholder_find(const char *text, const char *from, const column_set *columns) {
    for (const char *at = from; (at = strchr(at, '{')); at++) {
        size_t length = length_inside(at);
        placeholder found = {.start = at, .length = length + 2};
        if (length == SIZE_MAX || !read_inside(&found, at + 1, length, columns))
            continue;
        /* ${#}, ${1} and ${name} belong to the shell. */
        if (at == text || at[-1] != '$' || found.kind == STANDS_FOR_ALL)
            return found;
    }
    return (placeholder){0};
}

void placeholder_add_part(buffer *out, const char *value, path_part part) {
    if (part == PART_FOLDER) {
        char *copy = memory_string(value);
        const char *folder = dirname(copy);
        buffer_add_text(out, strcmp(folder, "//") == 0 ? "/" : folder);
        free(copy);
        return;
    }
    const char *slash = strrchr(value, '/');
    const char *base = slash ? slash + 1 : value;
    const char *dot = strrchr(base, '.');
    const char *start = part == PART_BASE || part == PART_STEM ? base : value;
    bool drops_extension =
        (part == PART_STEM || part == PART_WITHOUT_EXTENSION) && dot && dot > base + strspn(base, ".");
    buffer_add(out, start, drops_extension ? (size_t)(dot - start) : strlen(start));
}

static bool describe_braces(buffer *out, const char *brace, size_t length, const column_set *columns) {
    const char *inside = brace + 1;
    size_t word = 0;
    while (word < length &&
           (strchr(NAME_LETTERS, inside[word]) || inside[word] & 0x80 || (word && inside[word] == ' ')))
        word++;
    bool is_word = word && word + strspn(inside + word, "/.") == length;
    if (is_word && !columns->count && read_number(inside, word) == 1) {
        buffer_format(out, "{%.*s} stays as it is, since only :::, ::::, --csv, --colsep and -n make columns",
                      (int)length, inside);
    } else if (is_word && columns->names.size) {
        buffer_format(out, "{%.*s} names no column; the header has", (int)length, inside);
        BUFFER_EACH_WORD (name, &columns->names)
            buffer_format(out, " {%s}", name);
        buffer_add_text(out, ". Braces that open with a space are left alone");
    } else if (length > 1 && inside[strspn(inside, DIGITS)] == '=' && inside[length - 1] == '=') {
        buffer_add_text(out, "{= ... =} stays as it is, since jobd runs no Perl");
    }
    return out->size;
}

bool placeholder_describe_lookalike(buffer *out, const char *text, const column_set *columns) {
    for (const char *at = text; (at = strchr(at, '{')); at++) {
        size_t length = length_inside(at);
        if (length != SIZE_MAX && (at == text || at[-1] != '$') &&
            !read_inside(&(placeholder){0}, at + 1, length, columns) && describe_braces(out, at, length, columns))
            return true;
    }
    return false;
}
