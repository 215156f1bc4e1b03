#include "daemon/os/processes.h"

#include "proto/base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int64_t tick_us(void) {
    return 1000000 / sysconf(_SC_CLK_TCK);
}

int64_t processes_round_to_tick(int64_t boot_time_us) {
    return boot_time_us - boot_time_us % tick_us();
}

static void note_failure(process_set *self) {
    self->is_incomplete = self->is_incomplete || errno == EMFILE || errno == ENFILE || errno == ENOMEM;
}

static bool read_process(process_set *self, pid_t pid, process *out) {
    char text[1024];
    snprintf(text, sizeof text, "/proc/%d/stat", pid);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        note_failure(self);
        *out = (process){.pid = pid, .group = getpgid(pid), .session = getsid(pid), .is_hidden = true};
        return out->group >= 0;
    }
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
    char *rest = strrchr(text, ')'); /* the program's name, before it, may hold anything */
    if (!rest)
        return false;
    char state = rest[2];
    long long fields[25]; /* numbered as in proc(5) */
    rest += 3;
    for (size_t i = 4; i < COUNT_OF(fields); i++)
        fields[i] = strtoll(rest, &rest, 10);
    *out = (process){.pid = pid,
                     .group = (pid_t)fields[5],
                     .session = (pid_t)fields[6],
                     .born_us = fields[22] * tick_us(),
                     .parent = (pid_t)fields[4],
                     .cpu_us = (fields[14] + fields[15] + fields[16] + fields[17]) * tick_us(),
                     .rss_bytes = fields[24] * sysconf(_SC_PAGESIZE),
                     .is_stopped = state == 'T' || state == 't',
                     .is_zombie = state == 'Z' && fields[20] <= 1};
    return true;
}

static int compare_pids(const void *left, const void *right) {
    return *(const pid_t *)left - *(const pid_t *)right;
}

bool processes_add(process_set *self, pid_t pid) {
    process found;
    if (tfind(&pid, &self->pids, compare_pids) || !read_process(self, pid, &found))
        return false;
    pid_t *key = memory_zeroed(sizeof *key);
    *key = pid;
    memory_check(tsearch(key, &self->pids, compare_pids));
    self->items = memory_grow(self->items, self->count, sizeof *self->items);
    self->items[self->count++] = found;
    return true;
}

static void add_children_of_thread(process_set *self, pid_t pid, pid_t thread) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, thread);
    FILE *list = fopen(path, "re");
    if (!list) {
        note_failure(self);
        return;
    }
    for (char number[16]; fscanf(list, "%15s", number) == 1;)
        processes_add(self, (pid_t)strtol(number, NULL, 10));
    fclose(list);
}

/* Visits the entries of the folder that are numbers. */
static void list_numbers(process_set *self, const char *path, pid_t owner,
                         void (*visit)(process_set *self, pid_t owner, pid_t number)) {
    DIR *folder = opendir(path);
    if (!folder) {
        note_failure(self);
        return;
    }
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t number = (pid_t)strtol(entry->d_name, NULL, 10);
        if (number > 0)
            visit(self, owner, number);
    }
    closedir(folder);
}

bool processes_can_be_listed(void) {
    return access("/proc/thread-self/children", R_OK) == 0;
}

void processes_add_children(process_set *self) {
    add_children_of_thread(self, getpid(), getpid());
}

static void add_descendants_from(process_set *self, size_t first) {
    for (size_t i = first; i < self->count; i++) {
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/task", self->items[i].pid);
        list_numbers(self, path, self->items[i].pid, add_children_of_thread);
    }
}

void processes_add_descendants(process_set *self) {
    add_descendants_from(self, 0);
}

process_set processes_below_self(void) {
    process_set found = {0};
    /* Twice, since a process that ends during the walk hands its children to this one. */
    for (int pass = 0; pass < 2; pass++) {
        size_t known = found.count;
        processes_add_children(&found);
        add_descendants_from(&found, known);
    }
    return found;
}

static void add_listed(process_set *self, pid_t unused, pid_t pid) {
    (void)unused;
    processes_add(self, pid);
}

process_set processes_of_machine(void) {
    process_set found = {0};
    list_numbers(&found, "/proc", 0, add_listed);
    return found;
}

void processes_free(process_set *self) {
    tdestroy(self->pids, free);
    free(self->items);
    *self = (process_set){0};
}
