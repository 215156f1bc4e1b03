/* How a stream lies in its file. The first half of the limit is the head, kept as it came. The second half is a ring
 * that holds the latest bytes, so a file never grows past the limit and nothing is moved at the end. Pure functions. */
#pragma once

#include <stdint.h>

static inline const char *output_suffix(int stream) {
    return stream ? ".err" : ".out";
}

static inline int64_t output_head_size(int64_t limit) {
    return limit / 2;
}

/* Where the tail starts in a stream of `length` bytes. What lies between head and tail is gone. */
static inline int64_t output_tail_start(int64_t limit, int64_t length) {
    return output_head_size(limit) + (length > limit ? length - limit : 0);
}

/* Where the stream's byte `offset` is in the file. The next bytes follow it up to the limit, which is not 0. */
static inline int64_t output_position(int64_t limit, int64_t offset) {
    int64_t head = output_head_size(limit);
    return offset < limit ? offset : head + (offset - head) % (limit - head);
}

/* How far a running attempt's stream has come, which its file no longer shows once that is full. A stored format. */
typedef struct {
    int64_t written;
    int64_t begun; /* beyond `written` while a write is under way */
} ring_mark;
