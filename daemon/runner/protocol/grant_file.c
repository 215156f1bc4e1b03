#include "daemon/runner/protocol/grant_file.h"

#include "proto/base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum { PLACE_SIZE = 32 * 1024 };

/* A stored format. The text follows it, with its NUL. */
typedef struct {
    int64_t job;
    int64_t attempt;
    uint64_t checksum;
} grant_header;

static grant_header header_of(const journal_record *of, const char *granted) {
    return (grant_header){of->job, of->attempt, text_hash(granted, strlen(granted))};
}

bool grant_file_write(const char *path, size_t slot, const journal_record *of, const char *granted) {
    grant_header header = header_of(of, granted);
    buffer place = {0};
    buffer_add(&place, &header, sizeof header);
    buffer_add_word(&place, granted);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    bool is_written = fd >= 0 && pwrite(fd, place.data, place.size, (off_t)slot * PLACE_SIZE) == (ssize_t)place.size;
    int cause = fd < 0 ? errno : ENOSPC;
    if (fd >= 0)
        close(fd);
    buffer_free(&place);
    errno = cause;
    return is_written;
}

bool grant_file_read(const char *path, size_t slot, const journal_record *of, buffer *granted) {
    char place[PLACE_SIZE + 1] = "";
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool is_read = pread(fd, place, PLACE_SIZE, (off_t)slot * PLACE_SIZE) > 0;
    close(fd);
    const char *text = place + sizeof(grant_header);
    grant_header expected = header_of(of, text);
    if (!is_read || memcmp(place, &expected, sizeof expected) != 0)
        return false;
    buffer_add_text(granted, text);
    return true;
}
