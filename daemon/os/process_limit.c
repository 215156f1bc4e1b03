#include "daemon/os/process_limit.h"

#include "daemon/os/cgroups.h"
#include "daemon/os/log.h"
#include "proto/base/buffer.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    TASKS_OF_A_WORKER = 2, /* its thread and its runner */
    TASKS_FOR_A_JOB = 4,   /* a shell and a short pipeline */
    MEASURE_AGAIN_MS = 200,
    COMPLAINT_PAUSE_MS = 60000,
    PLENTY = 1 << 20,
};

static int64_t spare_in_cgroup(const char *folder) {
    int64_t most = cgroup_read_number(folder, "pids.max", "");
    return most == UNSET ? UNSET : most - value_or(cgroup_read_number(folder, "pids.current", ""), 0);
}

static int64_t count_tasks_of_machine(void) {
    buffer text = {0};
    const char *slash = buffer_read_file(&text, "/proc/loadavg", KIB) ? strchr(text.data, '/') : NULL;
    int64_t count = slash ? strtoll(slash + 1, NULL, 10) : PLENTY;
    buffer_free(&text);
    return count;
}

static int64_t count_tasks_of_user(void) {
    int64_t count = 0;
    DIR *folder = opendir("/proc");
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        char path[sizeof entry->d_name + sizeof "/task"];
        snprintf(path, sizeof path, "%s/task", entry->d_name);
        struct stat threads;
        if (strtol(path, NULL, 10) > 0 && fstatat(dirfd(folder), path, &threads, 0) == 0 && threads.st_uid == getuid())
            count += (int64_t)threads.st_nlink - 2;
    }
    if (folder)
        closedir(folder);
    return count;
}

/* The count of the whole machine is cheap, and settles it wherever the limit is far off. */
static int64_t spare_for_user(int64_t wanted) {
    struct rlimit limit;
    if (!getuid() || getrlimit(RLIMIT_NPROC, &limit) < 0 || limit.rlim_cur >= PLENTY)
        return PLENTY;
    int64_t spare = (int64_t)limit.rlim_cur - count_tasks_of_machine();
    return spare >= 2 * wanted ? spare : (int64_t)limit.rlim_cur - count_tasks_of_user();
}

/* Every job is counted as if it had yet to fork, since those of a burst have. */
static int64_t measure_most_workers(int64_t workers) {
    int64_t each = TASKS_OF_A_WORKER + TASKS_FOR_A_JOB;
    int64_t in_cgroups = cgroup_least("pids", spare_in_cgroup);
    int64_t for_user = spare_for_user((workers + 1) * each);
    int64_t spare = MIN(in_cgroups, for_user);
    return (spare + workers) / each; /* of a new worker only the thread is certain to be there */
}

bool process_limit_allows_worker(int64_t workers) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int64_t most_workers;
    static int64_t measure_at;
    static int64_t complain_at;
    pthread_mutex_lock(&lock);
    int64_t now = clock_steady_ms();
    if (now >= measure_at) {
        most_workers = measure_most_workers(workers);
        measure_at = now + MEASURE_AGAIN_MS;
    }
    bool is_allowed = workers < most_workers;
    if (!is_allowed && now >= complain_at) {
        complain_at = now + COMPLAINT_PAUSE_MS;
        log_message(LOG_WARNING, "the limit on processes (ulimit -u, or pids.max) leaves room for no more workers; "
                                 "jobs wait for those that there are");
    }
    pthread_mutex_unlock(&lock);
    return is_allowed;
}
