#include "daemon/store/disk.h"

#include "daemon/os/free_space.h"
#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/store/database_files.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define RESERVE_FILE "reserve"
#define ADVICE "so no job is accepted or started; run `jobctl clean`, or remove other files from the disk of %s"

enum { RESERVE_SIZE = 512 * KIB, BYTES_FOR_OUTPUT = 64 * KIB, INODES_FOR_OUTPUT = 16 };

/* Leaves room for a runner's files too, so that a job can start whenever the disk passes its check. */
enum { LEAST_FREE_BYTES = 2 * BYTES_FOR_OUTPUT, LEAST_FREE_INODES = 2 * INODES_FOR_OUTPUT };

/* With a slash, so that a plain file of that name does not pass. */
static const char *const FOLDERS[] = {RUNNERS_FOLDER "/", OUTPUT_FOLDER "/", HOOKS_FOLDER "/"};

static bool holds_reserve;
static problem last_problem; /* its message is empty while all is well */
static int64_t unusable_since;

static bool has_room(int64_t bytes, int64_t inodes) {
    free_space space = free_space_measure();
    return space.bytes >= bytes && space.inodes >= inodes;
}

bool disk_is_full(void) {
    return !has_room(LEAST_FREE_BYTES, LEAST_FREE_INODES);
}

bool disk_has_room_for_output(void) {
    return has_room(BYTES_FOR_OUTPUT, INODES_FOR_OUTPUT);
}

bool disk_fail_as_full(problem *why) {
    return FAIL(why, PROBLEM_STORAGE, "the daemon's disk is full, " ADVICE, site.state_folder);
}

void disk_take_reserve(void) {
    int fd = open(RESERVE_FILE, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0)
        return;
    holds_reserve = posix_fallocate(fd, 0, RESERVE_SIZE) == 0;
    close(fd);
}

static bool check_space(problem *why) {
    free_space space = free_space_measure();
    if (space.inodes < LEAST_FREE_INODES)
        return FAIL(why, PROBLEM_STORAGE, "the daemon's disk is full: it has no inodes left, " ADVICE,
                    site.state_folder);
    if (space.bytes < LEAST_FREE_BYTES + (holds_reserve ? 0 : RESERVE_SIZE))
        return disk_fail_as_full(why);
    if (!holds_reserve)
        disk_take_reserve();
    return true;
}

static bool check_folders(problem *why) {
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++) {
        if (access(FOLDERS[i], W_OK | X_OK) == 0)
            continue;
        if (errno != ENOENT || mkdir(FOLDERS[i], 0700) < 0)
            return FAIL(why, PROBLEM_STORAGE, "cannot write to %s/%s (%m), so no job is accepted or started",
                        site.state_folder, FOLDERS[i]);
        log_message(LOG_WARNING, "%s/%.*s was missing, and has been made again; what it held is lost",
                    site.state_folder, (int)strlen(FOLDERS[i]) - 1, FOLDERS[i]);
    }
    return true;
}

bool disk_check(problem *why) {
    bool is_usable = database_files_check(why) && check_space(why) && check_folders(why);
    if (is_usable && *last_problem.message) {
        log_message(LOG_NOTICE, "%s can take jobs again", site.state_folder);
        *last_problem.message = '\0';
    } else if (!is_usable && strcmp(last_problem.message, why->message) != 0) {
        log_message(LOG_WARNING, "%s", why->message);
        last_problem = *why;
        unusable_since = clock_wall_ms();
    }
    return is_usable;
}

int64_t disk_unusable_since(void) {
    return unusable_since;
}

void disk_release_reserve(void) {
    unlink(RESERVE_FILE);
    holds_reserve = false;
}

void disk_make_folders(void) {
    for (size_t i = 0; i < COUNT_OF(FOLDERS); i++)
        mkdir(FOLDERS[i], 0700); /* disk_check reports a failure */
}
