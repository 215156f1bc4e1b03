#include "daemon/runner/protocol/side_file.h"

#include "proto/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/uio.h>
#include <unistd.h>

enum { GRANT_PLACE_SIZE = 32 * 1024, OUTPUT_PLACE_SIZE = 2048, READS_BESIDE_A_WRITE = 3 };

/* A stored format. The bytes follow it. */
typedef struct {
    int64_t job;
    int64_t attempt;
    uint64_t size;
    uint64_t checksum;
} side_header;

_Static_assert(sizeof(side_header) + LONGEST_SHORT_OUTPUT <= OUTPUT_PLACE_SIZE, "a short stream must fit its place");

static int open_file(const side_place *place, side_part part, int flags) {
    char path[sizeof place->runner + sizeof GRANT_FILE_SUFFIX + sizeof OUTPUT_FILE_SUFFIX];
    snprintf(path, sizeof path, "%s%s", place->runner, part == SIDE_GRANT ? GRANT_FILE_SUFFIX : OUTPUT_FILE_SUFFIX);
    return *place->runner ? open(path, flags | O_CLOEXEC, 0600) : -1;
}

static off_t offset_of(const side_place *place, side_part part) {
    if (part == SIDE_GRANT)
        return (off_t)(place->slot * GRANT_PLACE_SIZE);
    /* The marks lie behind the streams of all slots. */
    size_t number = part < SIDE_RING_MARK ? part : JOURNAL_SLOTS * STREAM_COUNT + part - SIDE_RING_MARK;
    return (off_t)((place->slot * STREAM_COUNT + number) * OUTPUT_PLACE_SIZE);
}

bool side_file_write(const side_place *place, side_part part, const char *data, size_t size) {
    int fd = open_file(place, part, O_WRONLY | O_CREAT);
    if (fd < 0)
        return false;
    side_header header = {place->job, place->attempt, size, text_hash(data, size)};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)data, size}};
    bool is_written = pwritev(fd, parts, 2, offset_of(place, part)) == (ssize_t)(sizeof header + size);
    close(fd);
    errno = ENOSPC;
    return is_written;
}

bool side_file_read(const side_place *place, side_part part, buffer *out) {
    int fd = open_file(place, part, O_RDONLY);
    if (fd < 0)
        return false;
    side_header header = {0};
    size_t most = (part == SIDE_GRANT ? GRANT_PLACE_SIZE : OUTPUT_PLACE_SIZE) - sizeof header;
    char *data = buffer_reserve(out, most);
    struct iovec parts[] = {{&header, sizeof header}, {data, most}};
    bool is_whole = false;
    for (int reads = 0; !is_whole && reads < READS_BESIDE_A_WRITE; reads++) {
        ssize_t count = preadv(fd, parts, 2, offset_of(place, part)) - (ssize_t)sizeof header;
        if (count < 0 || header.job != place->job || header.attempt != place->attempt)
            break;
        is_whole = header.size <= (size_t)count && header.checksum == text_hash(data, header.size);
    }
    close(fd);
    buffer_advance(out, is_whole ? header.size : 0);
    return is_whole;
}
