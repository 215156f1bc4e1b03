/* What is left on the disk of the state folder. Any thread. */
#pragma once

#include <stdint.h>

/* UNBOUNDED where the file system reports no size. */
typedef struct {
    int64_t bytes;
    int64_t inodes;
    int64_t total_bytes;
    int64_t total_inodes;
} free_space;

free_space free_space_measure(void);
/* `total_bytes` as last measured, so that a disk that hangs does not hold up the caller. */
int64_t free_space_disk_size(void);

/* The last of the disk is kept for the daemon's owner. How many bytes are left before that; 0 if no inodes are. */
int64_t free_space_for_users(void);
