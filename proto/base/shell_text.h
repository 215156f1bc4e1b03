/* Reads shell text far enough to tell what is quoted, and what goes to the background. Pure functions. */
#pragma once

#include "proto/base/buffer.h"

/* What closes these two in `open`; any other construct stands there as the character that closes it. */
enum { SHELL_IN_COMMENT = '\n', SHELL_IN_ARITHMETIC = '#' };

/* All zero to begin with. The holder frees `open`. */
typedef struct {
    buffer open;            /* a stack of the constructs that are open */
    const char *too_subtle; /* a construct after which the reading is not certain */
    const char *stop;       /* the start of a placeholder, which no step goes past; or NULL */
} shell_scanner;

/* Moves past one construct's start or end, or one character. `previous` is a blank at the start. */
const char *shell_scanner_step(shell_scanner *self, const char *at, char previous);

typedef struct {
    bool has_bash_redirection; /* &> or &>>, which a POSIX shell reads as & and then > */
    bool leaves_background;    /* a & with no sign of waiting for it */
    bool is_unfinished;        /* it ends inside quotes or brackets */
    bool ends_in_comment;
} shell_findings;

shell_findings shell_text_examine(const char *text);

/* By the name of the program that the path leads to. They touch the file system. */
bool shell_is_posix(const char *interpreter);
bool shell_misreads_bash_redirection(const char *interpreter);
