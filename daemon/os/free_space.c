#include "daemon/os/free_space.h"

#include "proto/base/units.h"

#include <sys/param.h>
#include <sys/statvfs.h>
#include <unistd.h>

free_space free_space_measure(void) {
    struct statvfs disk = {0};
    statvfs(".", &disk);
    return (free_space){disk.f_blocks ? (int64_t)((geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize)
                                      : UNBOUNDED,
                        disk.f_files ? (int64_t)disk.f_favail : UNBOUNDED,
                        disk.f_blocks ? (int64_t)(disk.f_blocks * disk.f_frsize) : UNBOUNDED, (int64_t)disk.f_files};
}

int64_t free_space_for_users(void) {
    free_space space = free_space_measure();
    bool has_inodes = space.inodes > MIN(space.total_inodes / 8, 10000);
    return has_inodes ? MAX(0, space.bytes - MIN(space.total_bytes / 8, GIB)) : 0;
}
