#include "daemon/attempts/output.h"

#include "daemon/os/site.h"
#include "daemon/runner/protocol/output_layout.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/frame.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { JOBS_A_FOLDER = 1000 };

output_path output_prefix(int64_t job, int64_t attempt) {
    output_path path;
    snprintf(path.text, sizeof path.text, OUTPUT_FOLDER "/%" PRId64 "/%" PRId64 ".%" PRId64, job / JOBS_A_FOLDER, job,
             attempt);
    return path;
}

static output_path path_of(int64_t job, int64_t attempt, int stream) {
    output_path path = output_prefix(job, attempt);
    size_t length = strlen(path.text);
    snprintf(path.text + length, sizeof path.text - length, "%s", output_suffix(stream));
    return path;
}

int64_t output_file_size(int64_t job, int64_t attempt, int stream) {
    struct stat file;
    return stat(path_of(job, attempt, stream).text, &file) == 0 ? file.st_size : -1;
}

void output_read_beside_journal(const side_place *place, int stream, buffer *out) {
    if (side_file_read(place, (side_part)stream, out) &&
        output_file_size(place->job, place->attempt, stream) >= (int64_t)out->size)
        buffer_truncate(out, 0);
}

void output_remove(int64_t job, int64_t attempts) {
    for (int64_t attempt = 1; attempt <= attempts; attempt++)
        for (int stream = 0; stream < 2; stream++)
            unlink(path_of(job, attempt, stream).text);
    /* This fails while the folder holds files, and a runner that misses the folder makes it again. */
    output_path folder = output_prefix(job, 1);
    *strrchr(folder.text, '/') = '\0';
    rmdir(folder.text);
}

int64_t output_readable_while_running(int64_t limit, int64_t length) {
    return length < limit ? length : output_head_size(limit);
}

static int64_t size_of(int fd) {
    struct stat file;
    return fd >= 0 && fstat(fd, &file) == 0 ? file.st_size : 0;
}

static bool read_stretch(int fd, const output_query *query, int64_t start, int64_t end, output_piece *piece) {
    piece->next = start;
    if (start >= end)
        return true;
    int64_t position = output_position(query->limit, start);
    size_t wanted = (size_t)MIN(MIN(end - start, query->limit - position), LARGEST_OUTPUT_PIECE);
    ssize_t count = fd < 0 ? 0 : pread(fd, buffer_reserve(&piece->data, wanted), wanted, position);
    if (count < 0)
        return false;
    if (count == 0) {
        piece->skipped += end - start; /* the file has lost its end */
        piece->next = end;
        return true;
    }
    buffer_advance(&piece->data, (size_t)count);
    if (count == LARGEST_OUTPUT_PIECE && start + count < end)
        text_end_on_whole_character(&piece->data);
    piece->next += (int64_t)piece->data.size;
    return true;
}

static bool read_ended(int fd, const output_query *query, output_piece *piece) {
    int64_t head = output_head_size(query->limit);
    bool has_gap = query->length > query->limit;
    bool in_head = query->offset < head;
    int64_t start = in_head ? query->offset : MAX(query->offset, output_tail_start(query->limit, query->length));
    piece->skipped = start - query->offset;
    bool done = read_stretch(fd, query, start, in_head && has_gap ? head : query->length, piece);
    piece->at_end = piece->next >= query->length;
    return done;
}

static bool read_running(int fd, const output_query *query, output_piece *piece) {
    if (!read_stretch(fd, query, query->offset, output_readable_while_running(query->limit, size_of(fd)), piece))
        return false;
    /* The ring may have come round during the read. */
    int64_t safe_end = MAX(query->offset, output_readable_while_running(query->limit, size_of(fd)));
    if (piece->next > safe_end) {
        piece->next = safe_end;
        buffer_truncate(&piece->data, (size_t)(safe_end - query->offset));
    }
    return true;
}

static void read_short(const output_query *query, output_piece *piece) {
    int64_t size = (int64_t)query->short_stream.size;
    int64_t start = MAX(query->offset, query->tail > 0 ? size - query->tail : 0);
    if (start < size)
        buffer_add(&piece->data, query->short_stream.data + start, (size_t)(size - start));
    piece->next = MAX(start, size);
    piece->at_end = query->length != UNSET;
}

bool output_read(const output_query *query, output_piece *piece) {
    *piece = (output_piece){0};
    if (output_needs_no_file(query)) {
        read_short(query, piece);
        return true;
    }
    int fd = open(path_of(query->job, query->attempt, query->stream).text, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno != ENOENT)
        return false;
    output_query asked = *query;
    if (query->tail > 0)
        asked.offset =
            MAX(query->offset,
                value_or(query->length, output_readable_while_running(query->limit, size_of(fd))) - query->tail);
    bool done = query->length == UNSET ? read_running(fd, &asked, piece) : read_ended(fd, &asked, piece);
    int cause = errno;
    if (fd >= 0)
        close(fd);
    errno = cause;
    return done;
}

static bool read_ring_mark(const side_place *place, int stream, ring_mark *mark) {
    buffer data = {0};
    bool is_there = side_file_read(place, (side_part)(SIDE_RING_MARK + stream), &data) && data.size == sizeof *mark;
    if (is_there)
        memcpy(mark, data.data, sizeof *mark);
    buffer_free(&data);
    return is_there;
}

output_piece output_read_newest(const output_query *query, const side_place *place, int64_t most) {
    ring_mark before;
    ring_mark after;
    output_piece newest = {0};
    if (!read_ring_mark(place, query->stream, &before))
        return newest;
    output_query so_far = *query;
    so_far.length = before.written;
    so_far.tail = 0;
    so_far.offset = MAX(before.written - most, output_tail_start(query->limit, before.begun));
    buffer data = {0};
    if (output_read_up_to(so_far, before.written, &data) && (int64_t)data.size == before.written - so_far.offset &&
        read_ring_mark(place, query->stream, &after)) {
        /* The ring may have come round during the read. */
        int64_t overwritten = MAX(0, output_tail_start(query->limit, after.begun) - so_far.offset);
        if (overwritten < (int64_t)data.size)
            buffer_add(&newest.data, data.data + overwritten, data.size - (size_t)overwritten);
        newest.next = before.written;
    }
    buffer_free(&data);
    return newest;
}

bool output_read_up_to(output_query query, int64_t end, buffer *out) {
    for (output_piece piece = {0}; !piece.at_end && query.offset < end; query.offset = piece.next) {
        bool was_read = output_read(&query, &piece);
        buffer_add(out, piece.data.data, piece.data.size);
        buffer_free(&piece.data);
        if (!was_read)
            return false;
    }
    return true;
}
