/* Growable bytes, always followed by a NUL. All zero is "no value", which differs from an empty value.
 * One thread at a time; the holder calls buffer_free. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

typedef struct {
    char *data;
    size_t size;
    size_t capacity;
} buffer;

/* Walks a buffer that holds NUL-terminated words back to back. */
#define BUFFER_EACH_WORD(word, words)                                                                                  \
    for (const char *(word) = (words)->data; (word) && (word) < (words)->data + (words)->size;                         \
         (word) += strlen(word) + 1)

/* Makes room for `extra` bytes and returns where they go; buffer_advance then counts those that were written. */
char *buffer_reserve(buffer *self, size_t extra);
void buffer_advance(buffer *self, size_t written);

void buffer_add(buffer *self, const void *data, size_t size);
void buffer_add_text(buffer *self, const char *text);
void buffer_add_word(buffer *self, const char *word);
void buffer_format(buffer *self, const char *format, ...) __attribute__((format(printf, 2, 3)));
void buffer_truncate(buffer *self, size_t size);
void buffer_free(buffer *self);

/* Appends the rest of a file. False with errno set, to EFBIG once the buffer holds more than `limit`. */
bool buffer_read_fd(buffer *self, int fd, size_t limit);
bool buffer_read_file(buffer *self, const char *path, size_t limit);
