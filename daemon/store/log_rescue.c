/* The layout of the log is described at sqlite.org/fileformat2.html#the_write_ahead_log. */
#include "daemon/store/log_rescue.h"

#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/store/database.h"
#include "proto/base/paths.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define PROGRESS_MAGIC INT64_C(0x6a6f62646d6f7665)

enum { PAGE_SIZE = 4096, PAGES_A_STEP = 256 };

/* Numbers are big-endian in these two. */
typedef struct {
    uint32_t magic, version, page_size, checkpoints, salts[2], checksum[2];
} log_header;

typedef struct {
    uint32_t page, pages_after_commit, salts[2], checksum[2];
    uint32_t data[PAGE_SIZE / sizeof(uint32_t)];
} log_frame;

/* It takes the header's place. */
typedef struct {
    int64_t magic;
    int64_t next; /* offsets in the log */
    int64_t end;
    int64_t database_size;
} progress;

static void require(bool succeeded) {
    if (!succeeded)
        log_fatal("cannot move %s/" LOG_RESCUE_FILE
                  " into the database: %m. Nothing is lost; keep both files, free some "
                  "space on their disk, and start again.",
                  site.state_folder);
}

static void add_to_checksum(uint32_t sum[2], const void *data, size_t size, const log_header *header) {
    bool is_big_endian = be32toh(header->magic) & 1;
    for (size_t i = 0; i < size / sizeof(uint32_t); i++) {
        uint32_t word = ((const uint32_t *)data)[i];
        sum[i % 2] += (is_big_endian ? be32toh(word) : le32toh(word)) + sum[1 - i % 2];
    }
}

/* Up to the last commit whose frames are all valid. */
static progress find_commits(int log) {
    log_header header;
    errno = EINVAL;
    require(pread(log, &header, sizeof header, 0) == sizeof header && be32toh(header.page_size) == PAGE_SIZE);
    progress found = {PROGRESS_MAGIC, sizeof header, sizeof header, 0};
    uint32_t sum[2] = {be32toh(header.checksum[0]), be32toh(header.checksum[1])};
    log_frame frame;
    for (int64_t at = found.next;; at += (int64_t)sizeof frame) {
        ssize_t size = pread(log, &frame, sizeof frame, at);
        require(size >= 0);
        if (size < (ssize_t)sizeof frame)
            return found;
        add_to_checksum(sum, &frame, offsetof(log_frame, salts), &header);
        add_to_checksum(sum, frame.data, sizeof frame.data, &header);
        if (memcmp(frame.salts, header.salts, sizeof frame.salts) != 0 || sum[0] != be32toh(frame.checksum[0]) ||
            sum[1] != be32toh(frame.checksum[1]))
            return found;
        if (frame.pages_after_commit) {
            found.end = at + (int64_t)sizeof frame;
            found.database_size = (int64_t)be32toh(frame.pages_after_commit) * PAGE_SIZE;
        }
    }
}

static void save_progress(int log, const progress *done) {
    require(pwrite(log, done, sizeof *done, 0) == sizeof *done && fsync(log) == 0);
}

/* Until the disk is full. Frames go in the order of the log, so a step that a crash repeats does no harm. */
static void move_some(int log, int database, progress *done) {
    int64_t start = done->next;
    log_frame frame;
    for (int count = 0; count < PAGES_A_STEP && done->next < done->end; count++) {
        require(pread(log, &frame, sizeof frame, done->next) == sizeof frame);
        if (pwrite(database, frame.data, PAGE_SIZE, (int64_t)(be32toh(frame.page) - 1) * PAGE_SIZE) != PAGE_SIZE)
            break;
        done->next += (int64_t)sizeof frame;
    }
    require(done->next > start && fsync(database) == 0);
    save_progress(log, done);
}

void log_rescue_finish(void) {
    int log = open(LOG_RESCUE_FILE, O_RDWR | O_CLOEXEC);
    if (log < 0 && errno == ENOENT)
        return;
    int database = open(DATABASE_FILE, O_WRONLY | O_CLOEXEC);
    progress done;
    require(log >= 0 && database >= 0 && paths_sync(".") && pread(log, &done, sizeof done, 0) == sizeof done);
    if (done.magic != PROGRESS_MAGIC) {
        done = find_commits(log);
        save_progress(log, &done);
    }
    require(ftruncate(log, done.end) == 0);
    while (done.next < done.end) {
        /* Where holes cannot be made, the next step fails for lack of space. */
        fallocate(log, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, sizeof done, done.next - (int64_t)sizeof done);
        move_some(log, database, &done);
    }
    require((!done.database_size || ftruncate(database, done.database_size) == 0) && fsync(database) == 0 &&
            unlink(LOG_RESCUE_FILE) == 0 && paths_sync("."));
    close(database);
    close(log);
}

void log_rescue_begin(void) {
    log_message(LOG_NOTICE, "the disk is full; moving the database's log into its file piece by piece");
    require(rename(DATABASE_LOG_FILE, LOG_RESCUE_FILE) == 0);
    log_rescue_finish();
}
