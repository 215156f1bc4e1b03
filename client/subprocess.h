/* Runs another program to its end. */
#pragma once

#include "proto/base/buffer.h"

/* `words` are NUL-terminated, and the first is sought in PATH. What it prints goes to `output`, which may be NULL, and
 * its errors nowhere. Returns its exit code, or -1. */
int subprocess_run(const buffer *words, buffer *output);

/* An array for exec, which points into the buffer. The caller frees the array. */
char **subprocess_split_words(const buffer *words);
