#include "daemon/os/free_space.h"

#include "proto/base/units.h"

#include <stdatomic.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

static atomic_int_fast64_t last_total_bytes;

free_space free_space_measure(void) {
    struct statvfs disk = {0};
    statvfs(".", &disk);
    int64_t total_bytes = disk.f_blocks ? (int64_t)(disk.f_blocks * disk.f_frsize) : UNBOUNDED;
    last_total_bytes = total_bytes;
    return (free_space){disk.f_blocks ? (int64_t)((geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize)
                                      : UNBOUNDED,
                        disk.f_files ? (int64_t)disk.f_favail : UNBOUNDED, total_bytes, (int64_t)disk.f_files};
}

int64_t free_space_disk_size(void) {
    int64_t size = last_total_bytes;
    return size ? size : free_space_measure().total_bytes;
}

int64_t free_space_for_users(void) {
    free_space space = free_space_measure();
    bool has_inodes = space.inodes > MIN(space.total_inodes / 8, 10000);
    return has_inodes ? MAX(0, space.bytes - MIN(space.total_bytes / 8, GIB)) : 0;
}
