#include "proto/base/buffer.h"

#include "proto/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

char *buffer_reserve(buffer *self, size_t extra) {
    size_t needed = self->size + extra + 1;
    if (!self->data || needed > self->capacity) {
        self->capacity = needed > self->capacity * 2 ? needed : self->capacity * 2;
        self->data = memory_resize(self->data, self->capacity, 1);
        self->data[self->size] = '\0';
    }
    return self->data + self->size;
}

void buffer_advance(buffer *self, size_t written) {
    self->size += written;
    self->data[self->size] = '\0';
}

void buffer_add(buffer *self, const void *data, size_t size) {
    char *end = buffer_reserve(self, size);
    if (size)
        memcpy(end, data, size);
    buffer_advance(self, size);
}

void buffer_add_text(buffer *self, const char *text) {
    buffer_add(self, text, strlen(text));
}

void buffer_add_word(buffer *self, const char *word) {
    buffer_add(self, word, strlen(word) + 1);
}

void buffer_format(buffer *self, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text = NULL;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    buffer_add(self, memory_check(length < 0 ? NULL : text), (size_t)length);
    free(text);
}

void buffer_truncate(buffer *self, size_t size) {
    self->size = size;
    *buffer_reserve(self, 0) = '\0';
}

void buffer_free(buffer *self) {
    if (!self->data) /* most of a job's fields */
        return;
    free(self->data);
    *self = (buffer){0};
}

bool buffer_read_fd(buffer *self, int fd, size_t limit) {
    for (;;) {
        size_t step = self->size < 4096 ? 4096 : 65536;
        ssize_t count = read(fd, buffer_reserve(self, step), step);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return count == 0;
        buffer_advance(self, (size_t)count);
        if (self->size > limit) {
            errno = EFBIG;
            return false;
        }
    }
}

bool buffer_read_file(buffer *self, const char *path, size_t limit) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool whole = buffer_read_fd(self, fd, limit);
    int cause = errno;
    close(fd);
    errno = cause;
    return whole;
}
