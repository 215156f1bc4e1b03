#include "client/template.h"

#include "proto/base/memory.h"
#include "proto/base/shell_text.h"
#include "proto/base/text.h"

static size_t placeholder_length(const char *text) {
    if (text[0] != '{')
        return 0;
    return text[1] == '}' ? 2 : (text[1] == '.' || text[1] == '/') && text[2] == '}' ? 3 : 0;
}

static const char *find_placeholder(const char *text) {
    while ((text = strchr(text, '{')) && !placeholder_length(text))
        text++;
    return text;
}

void template_fill(buffer *out, const char *text, const char *value, bool quotes) {
    const char *slash = strrchr(value, '/');
    const char *base = slash ? slash + 1 : value;
    const char *dot = strrchr(base, '.');
    for (const char *found; (found = find_placeholder(text)); text = found + placeholder_length(found)) {
        buffer_add(out, text, (size_t)(found - text));
        const char *start = found[1] == '/' ? base : value;
        bool drops_extension = found[1] == '.' && dot && dot > base + strspn(base, ".");
        char *part = memory_check(strndup(start, drops_extension ? (size_t)(dot - start) : strlen(start)));
        (quotes ? text_shell_quote : buffer_add_text)(out, part);
        free(part);
    }
    buffer_add_text(out, text);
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

bool template_from_shell_text(const char *text, buffer *out, problem *why) {
    buffer_add_text(out, text);
    if (!find_placeholder(text)) {
        while (out->size && strchr(" \t\r\n", out->data[out->size - 1]))
            buffer_truncate(out, out->size - 1);
        if (!out->size || strchr(";&|", out->data[out->size - 1]))
            return FAIL_BAD(why, "the value would be run as a command; put {} where it belongs");
        buffer_add_text(out, " {}");
    }
    shell_scanner context = {.placeholder_length = placeholder_length};
    const char *danger = NULL;
    for (const char *at = out->data; *at && !danger;) {
        char previous = (char)(at == out->data ? ' ' : at[-1]);
        size_t length = placeholder_length(at);
        danger = length ? danger_here(&context, previous) : NULL;
        at = length ? at + length : shell_scanner_step(&context, at, previous);
    }
    buffer_free(&context.open);
    return !danger || FAIL_BAD(why,
                               "{} stands %s, where a value could run as code. It is quoted for you, so write it "
                               "bare: --shell 'gzip <{} >{}.gz', or --shell 'v={}; echo \"it is $v\"'",
                               danger);
}

static bool is_shell(const char *word) {
    static const char *const shells[] = {"sh", "bash", "dash", "ash", "zsh", "ksh", "mksh", "fish", "csh", "tcsh"};
    const char *slash = strrchr(word, '/');
    for (size_t i = 0; i < COUNT_OF(shells); i++)
        if (strcmp(slash ? slash + 1 : word, shells[i]) == 0)
            return true;
    return false;
}

/* Whether the shell whose arguments start here gets a value in its script; it may be the one that is appended. */
static bool gets_value_as_script(char *const *words, size_t count) {
    bool has_script = false;
    size_t at = 0;
    for (; at < count && (words[at][0] == '-' || words[at][0] == '+') && !find_placeholder(words[at]); at++) {
        bool is_cluster = words[at][1] != '-';
        has_script = has_script || (is_cluster && strchr(words[at], 'c')) || strcmp(words[at], "--command") == 0;
        at += (is_cluster && strpbrk(words[at], "oO")) || strstr(words[at], "file"); /* these take an argument */
    }
    return has_script && (at >= count || find_placeholder(words[at]));
}

bool template_from_words(char *const *words, size_t count, buffer *out, problem *why) {
    bool has_placeholder = false;
    for (size_t i = 0; i < count; i++) {
        if (is_shell(words[i]) && gets_value_as_script(words + i + 1, count - i - 1))
            return FAIL_BAD(why,
                            "{} stands in the script of `%s -c`, where a value would run as code. Use --shell "
                            "'gzip <{} >{}.gz', or pass it as an argument: -- sh -c 'gzip \"$1\"' sh {}",
                            words[i]);
        has_placeholder = has_placeholder || find_placeholder(words[i]);
        buffer_add_word(out, words[i]);
    }
    if (!has_placeholder)
        buffer_add_word(out, "{}");
    return true;
}
