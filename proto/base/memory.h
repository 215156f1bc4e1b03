/* Allocation that cannot fail: running out of memory ends the program. Any thread; the caller frees. */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

void *memory_check(void *allocated) __attribute__((returns_nonnull));
void *memory_zeroed(size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *block, size_t count, size_t size) __attribute__((returns_nonnull));
char *memory_string(const char *text) __attribute__((returns_nonnull));
char *memory_format(const char *format, ...) __attribute__((format(printf, 1, 2), returns_nonnull));

/* Returns `items` with room for one more than `count`. Capacity is implied: the next power of two. */
void *memory_grow(void *items, size_t count, size_t size) __attribute__((returns_nonnull));
