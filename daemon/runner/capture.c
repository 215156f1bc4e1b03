#include "daemon/runner/capture.h"

#include "daemon/os/free_space.h"
#include "daemon/os/site.h"
#include "daemon/runner/protocol/output_layout.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum { USUAL_PIPE_SIZE = 64 * 1024, WIDE_PIPE_SIZE = 256 * 1024 };

static char chunk[128 * 1024];

static void close_once(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

bool capture_open(capture *self, int stream, const launch_plan *plan, const side_place *place) {
    static allowance *table;
    int64_t allowance_slot = plan->extras.allowance_slot;
    table = table || !allowance_slot ? table : allowance_map(RUNNER_ALLOWANCE_FD);
    int ends[2] = {-1, -1};
    bool opened = pipe2(ends, O_CLOEXEC) == 0;
    *self = (capture){ends[0],
                      ends[1],
                      .file = -1,
                      .stream = stream,
                      .path_prefix = plan->output_prefix,
                      .place = place,
                      .limit = plan->request->output_limit};
    self->allowance = table && allowance_slot ? &table[allowance_slot % ALLOWANCE_SLOTS] : NULL;
    return opened && (table || !allowance_slot);
}

static bool create_file(capture *self) {
    char path[128];
    snprintf(path, sizeof path, "%s%s", self->path_prefix, output_suffix(self->stream));
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC;
    self->file = open(path, flags, 0600);
    /* More than once, since the daemon removes folders that are empty. */
    for (int tries = 0; self->file < 0 && errno == ENOENT && tries < 100; tries++) {
        for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
            *slash = '\0';
            mkdir(path, 0700);
        }
        self->file = open(path, flags, 0600);
    }
    return self->file >= 0 &&
           (!self->length || pwrite(self->file, self->start.data, (size_t)self->length, 0) == self->length);
}

static ssize_t write_out(capture *self, const char *data, int64_t size, int64_t position) {
    if (self->file < 0 && self->length + size <= MIN(LONGEST_SHORT_OUTPUT, self->limit)) {
        buffer_add(&self->start, data, (size_t)size);
        if (side_file_write(self->place, (side_part)self->stream, self->start.data, self->start.size))
            return size;
    }
    return self->file >= 0 || create_file(self) ? pwrite(self->file, data, (size_t)size, position) : -1;
}

/* Only what makes the file longer counts against its user. */
static ssize_t write_within_allowance(capture *self, const char *data, int64_t size, int64_t position) {
    bool is_counted = self->allowance && self->length < self->limit;
    if (is_counted) {
        int64_t on_disk = free_space_for_users();
        size = allowance_take(self->allowance, MIN(size, on_disk));
    }
    ssize_t written = size ? write_out(self, data, size, position) : 0;
    if (is_counted)
        self->allowance->taken -= size - MAX(written, 0);
    return written;
}

/* False if an earlier mark is left standing, which would mislead a reader. */
static bool mark_ring(capture *self, int64_t to_be_written) {
    ring_mark mark = {self->length, self->length + to_be_written};
    if (mark.begun < self->limit)
        return true;
    bool is_written =
        side_file_write(self->place, (side_part)(SIDE_RING_MARK + self->stream), (const char *)&mark, sizeof mark);
    self->is_marked = self->is_marked || is_written;
    return is_written || !self->is_marked;
}

static void keep(capture *self, const char *data, int64_t size) {
    self->lost = self->lost || !self->limit || !mark_ring(self, size);
    while (size && !self->lost) {
        int64_t position = output_position(self->limit, self->length);
        ssize_t written = write_within_allowance(self, data, MIN(size, self->limit - position), position);
        self->lost = written <= 0;
        if (written > 0) {
            self->length += written;
            data += written;
            size -= written;
        }
    }
    if (!self->lost)
        mark_ring(self, 0);
}

static ssize_t copy(capture *self, size_t most) {
    ssize_t count = read(self->read_end, chunk, MIN(most, sizeof chunk));
    if (count <= 0)
        close_once(&self->read_end);
    if (count <= 0 || self->discard)
        return count;
    keep(self, chunk, count);
    if (self->echo_fd && *self->echo_fd >= 0)
        wire_send(*self->echo_fd, self->stream ? MESSAGE_STDERR : MESSAGE_STDOUT, chunk, (size_t)count);
    return count;
}

void capture_pump(capture *self) {
    /* A job that fills its pipe gets a wider one, so that it and the runner take turns less often. */
    if (copy(self, sizeof chunk) >= USUAL_PIPE_SIZE && !self->widened) {
        fcntl(self->read_end, F_SETPIPE_SZ, WIDE_PIPE_SIZE);
        self->widened = true;
    }
}

void capture_flush(capture *self) {
    int held = 0;
    if (self->read_end >= 0)
        ioctl(self->read_end, FIONREAD, &held);
    while (held > 0 && self->read_end >= 0)
        held -= (int)copy(self, (size_t)held);
}

bool capture_is_whole(const capture *self) {
    struct stat file;
    return !self->lost && (self->file < 0 || (fstat(self->file, &file) == 0 && file.st_nlink > 0));
}

void capture_release_write_end(capture *self) {
    close_once(&self->write_end);
}

void capture_close(capture *self) {
    close_once(&self->write_end);
    close_once(&self->read_end);
    close_once(&self->file);
    buffer_free(&self->start);
}
