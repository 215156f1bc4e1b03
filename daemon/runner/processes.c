#include "daemon/runner/processes.h"

#include "proto/memory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int64_t tick_us(void) {
    return 1000000 / sysconf(_SC_CLK_TCK);
}

int64_t processes_round_to_tick(int64_t boot_time_us) {
    return boot_time_us - boot_time_us % tick_us();
}

static bool read_process(int folder, pid_t pid, process *out) {
    char text[1024];
    snprintf(text, sizeof text, "%d/stat", pid);
    int fd = openat(folder, text, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size > 0 ? size : 0] = '\0';
    char *rest = strrchr(text, ')'); /* the program's name, before it, may hold anything */
    if (!rest)
        return false;
    char state = rest[2];
    long long fields[23]; /* numbered as in proc(5) */
    rest += 3;
    for (size_t i = 4; i < COUNT_OF(fields); i++)
        fields[i] = strtoll(rest, &rest, 10);
    *out = (process){.pid = pid,
                     .parent = (pid_t)fields[4],
                     .group = (pid_t)fields[5],
                     .session = (pid_t)fields[6],
                     .born_us = fields[22] * tick_us(),
                     .is_zombie = state == 'Z' && fields[20] <= 1};
    return true;
}

static int compare_pids(const void *left, const void *right) {
    return ((const process *)left)->pid - ((const process *)right)->pid;
}

bool processes_scan(process_table *table) {
    *table = (process_table){0};
    DIR *folder = opendir("/proc");
    if (!folder)
        return false;
    bool whole = true;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        table->items = memory_grow(table->items, table->count, sizeof *table->items);
        errno = 0;
        if (pid > 0 && read_process(dirfd(folder), pid, &table->items[table->count]))
            table->count++;
        whole = whole && errno != EMFILE && errno != ENFILE && errno != ENOMEM;
    }
    closedir(folder);
    if (table->count)
        qsort(table->items, table->count, sizeof *table->items, compare_pids);
    return whole;
}

process *processes_find(const process_table *table, pid_t pid) {
    if (!table->count)
        return NULL;
    return bsearch(&(process){.pid = pid}, table->items, table->count, sizeof *table->items, compare_pids);
}

void processes_mark_descendants(process_table *table) {
    /* Children mostly have higher pids than their parents, so this takes two passes unless pids have wrapped. */
    for (bool spreading = true; spreading;) {
        spreading = false;
        for (size_t i = 0; i < table->count; i++) {
            const process *parent = table->items[i].marked ? NULL : processes_find(table, table->items[i].parent);
            if (parent && parent->marked)
                table->items[i].marked = spreading = true;
        }
    }
}
