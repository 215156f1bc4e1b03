/* Whether the state's disk can take new work. A reserve file is given up when it fills, so that results and cancels can
 * still be stored. Store thread, unless said otherwise. */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>

/* Any thread. Whether there is too little space, or too few inodes, to take new work. */
bool disk_is_full(void);

/* Any thread. Whether a job whose runner has made its files still finds space and inodes for its output. */
bool disk_has_room_for_output(void);

/* False, with the cause and what to do, while no job may be accepted or started. It logs each change, makes missing
 * folders again, and takes the reserve back once there is space for it. */
bool disk_check(problem *why);

/* When disk_check first found its latest problem, on the wall clock. */
int64_t disk_unusable_since(void);

void disk_take_reserve(void);
void disk_release_reserve(void);

/* Sets the error for a change that did not fit, and is false. */
bool disk_fail_as_full(problem *why);

/* Main thread, once the database exists, since their presence says that it did. */
void disk_make_folders(void);
