/* What each libFuzzer target defines and may use. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>
#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static inline void require(bool condition) {
    if (!condition)
        abort();
}

/* The input with a NUL after it. The caller frees it. */
static inline buffer text_of(const uint8_t *data, size_t size) {
    buffer text = {0};
    buffer_add(&text, data, size);
    return text;
}
