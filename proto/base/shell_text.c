#include "proto/base/shell_text.h"

#include <stdlib.h>

static bool starts_with(const char *text, const char *start) {
    return strncmp(text, start, strlen(start)) == 0;
}

static const char *enter(shell_scanner *self, char closer, const char *rest) {
    buffer_add(&self->open, &closer, 1);
    return rest;
}

static const char *step_in_code(shell_scanner *self, const char *at, char previous) {
    if (starts_with(at, "<<") || starts_with(at, "$'"))
        self->too_subtle = *at == '<' ? "after a here-document" : "after $'";
    if (*at == '#' && strchr(" \t\n;&|()<>", previous))
        return enter(self, SHELL_IN_COMMENT, at + 1);
    if (starts_with(at, "(("))
        return enter(self, SHELL_IN_ARITHMETIC, at + 2);
    if (*at == '\'' || *at == '"' || *at == '(')
        return enter(self, (char)(*at == '(' ? ')' : *at), at + 1);
    return at + 1;
}

const char *shell_scanner_step(shell_scanner *self, const char *at, char previous) {
    char closer = (char)(self->open.size ? self->open.data[self->open.size - 1] : 0);
    if (closer == SHELL_IN_ARITHMETIC ? starts_with(at, "))") : *at == closer) {
        buffer_truncate(&self->open, self->open.size - 1);
        return at + 1 + (closer == SHELL_IN_ARITHMETIC);
    }
    if (closer == '\'' || closer == SHELL_IN_COMMENT)
        return at + 1;
    if (*at == '\\')
        return at + 1 + (at[1] && at + 1 != self->stop);
    if (closer == '`')
        return at + 1;
    if (*at == '`')
        return enter(self, '`', at + 1);
    if (starts_with(at, "$(("))
        return enter(self, SHELL_IN_ARITHMETIC, at + 3);
    if (starts_with(at, "$(") || (starts_with(at, "${") && at + 1 != self->stop))
        return enter(self, at[1] == '(' ? ')' : '}', at + 2);
    if (closer == '}' && *at == '\'' && strchr(self->open.data, '"'))
        self->too_subtle = "after a quote in \"${...}\"";
    return closer == '"' ? at + 1 : step_in_code(self, at, previous);
}

static bool is_in_code(const shell_scanner *self) {
    return !self->open.size || !self->open.data[strspn(self->open.data, ")")];
}

shell_findings shell_text_examine(const char *text) {
    shell_findings found = {0};
    shell_scanner scanner = {0};
    for (const char *at = text; *at && !scanner.too_subtle;) {
        char previous = (char)(at == text ? ' ' : at[-1]);
        if (*at == '&' && is_in_code(&scanner) && !strchr("&<>|;", previous) && at[1] != '&')
            *(at[1] == '>' ? &found.has_bash_redirection : &found.leaves_background) = true;
        at = shell_scanner_step(&scanner, at, previous);
    }
    found.leaves_background = found.leaves_background && !strstr(text, "wait") && !strstr(text, "kill");
    found.ends_in_comment = scanner.open.size && strchr(scanner.open.data, SHELL_IN_COMMENT);
    found.is_unfinished = scanner.open.size && !found.ends_in_comment && !scanner.too_subtle;
    buffer_free(&scanner.open);
    return found;
}

static bool is_named(const char *interpreter, const char *const *names) {
    char *real = realpath(interpreter, NULL);
    const char *name = basename(real ? real : interpreter);
    while (*names && !starts_with(name, *names))
        names++;
    free(real);
    return *names != NULL;
}

bool shell_is_posix(const char *interpreter) {
    return is_named(interpreter, (const char *[]){"sh", "dash", "bash", "ash", "busybox", "zsh", "ksh", "mksh", NULL});
}

bool shell_misreads_bash_redirection(const char *interpreter) {
    return is_named(interpreter, (const char *[]){"sh", "dash", NULL});
}
