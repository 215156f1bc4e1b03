/* A job's output as lines of the screen. Colours become colours, a line that was rewritten with \r shows its last
 * state, and all else stays text. */
#pragma once

#include "proto/base/buffer.h"

/* Each word of `words` is a line that fits the screen. */
typedef struct {
    buffer words;
    int count;
} folded;

/* The caller frees `words`. */
folded styled_fold(const buffer *output);
void styled_paint(int row, const char *line);
