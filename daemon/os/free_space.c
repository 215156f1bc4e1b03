#include "daemon/os/free_space.h"

#include "proto/base/units.h"

#include <sys/statvfs.h>
#include <unistd.h>

free_space free_space_measure(void) {
    struct statvfs disk = {0};
    statvfs(".", &disk);
    return (free_space){disk.f_blocks ? (int64_t)((geteuid() ? disk.f_bavail : disk.f_bfree) * disk.f_frsize)
                                      : UNBOUNDED,
                        disk.f_files ? (int64_t)disk.f_favail : UNBOUNDED};
}
