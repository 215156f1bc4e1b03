#include "daemon/store/room.h"

#include "daemon/log.h"
#include "daemon/site.h"
#include "proto/units.h"

#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define RESERVE_FILE "reserve"

enum { RESERVE_SIZE = 512 * KIB, LEAST_FREE = 128 * KIB };

static bool holds_reserve;
static bool was_full;

static bool has_free(uint64_t bytes) {
    struct statvfs disk;
    /* Some file systems report no size at all. */
    return statvfs(".", &disk) < 0 || !disk.f_blocks ||
           (geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize >= bytes;
}

bool room_check(void) {
    if (!holds_reserve && has_free(RESERVE_SIZE + LEAST_FREE)) {
        int fd = open(RESERVE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
        if (fd >= 0) {
            holds_reserve = posix_fallocate(fd, 0, RESERVE_SIZE) == 0;
            close(fd);
        }
    }
    bool full = !has_free(holds_reserve ? LEAST_FREE : RESERVE_SIZE + LEAST_FREE);
    if (full != was_full)
        log_message(full ? LOG_WARNING : LOG_NOTICE,
                    full ? "the disk of %s is full: no job is accepted or started until there is room"
                         : "the disk of %s has room again",
                    site.state_folder);
    was_full = full;
    return !full;
}

void room_release_reserve(void) {
    unlink(RESERVE_FILE);
    holds_reserve = false;
}
