/* What is left on the disk of the state folder. Any thread. */
#pragma once

#include <stdint.h>

/* UNBOUNDED where the file system reports no size. */
typedef struct {
    int64_t bytes;
    int64_t inodes;
} free_space;

free_space free_space_measure(void);
