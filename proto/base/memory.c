#include "proto/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void *memory_check(void *allocated) {
    if (!allocated) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return allocated;
}

void *memory_zeroed(size_t size) {
    return memory_check(calloc(1, size ? size : 1));
}

void *memory_resize(void *block, size_t count, size_t size) {
    return memory_check(reallocarray(block, count ? count : 1, size));
}

char *memory_string(const char *text) {
    return memory_check(strdup(text));
}

char *memory_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return memory_check(length < 0 ? NULL : text);
}

void *memory_grow(void *items, size_t count, size_t size) {
    return items && (count & (count - 1)) ? items : memory_resize(items, count * 2, size);
}
