#include "daemon/os/cgroups.h"

#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

bool cgroup_read(const char *folder, const char *name, buffer *text) {
    char *path = memory_format("%s/%s", folder, name);
    bool is_read = buffer_read_file(text, path, MIB);
    free(path);
    return is_read;
}

bool cgroup_write(const char *folder, const char *name, const char *text) {
    char *path = memory_format("%s/%s", folder, name);
    int fd = open(path, O_WRONLY | O_CLOEXEC);
    bool is_written = fd >= 0 && write(fd, text, strlen(text)) >= 0;
    int cause = errno;
    if (fd >= 0)
        close(fd);
    free(path);
    errno = cause;
    return is_written;
}

int64_t cgroup_read_number(const char *folder, const char *name, const char *key) {
    buffer text = {0};
    int64_t number = UNSET;
    size_t length = strlen(key);
    cgroup_read(folder, name, &text);
    for (char *rest = text.data, *line; number == UNSET && (line = strsep(&rest, "\n"));)
        if (strncmp(line, key, length) == 0 && isdigit((unsigned char)line[length]))
            number = strtoll(line + length, NULL, 10);
    buffer_free(&text);
    return number;
}

/* "" stands for version 2. */
static bool is_among(const char *controller, const char *list) {
    size_t length = strlen(controller);
    for (const char *each = list; each; each = strchr(each, ','), each += each != NULL)
        if (strncmp(each, controller, length) == 0 && strchr(",", each[length]))
            return true;
    return false;
}

static char *find_folder(const char *controller) {
    char *folder = NULL;
    buffer lines = {0};
    buffer_read_file(&lines, "/proc/self/cgroup", MIB);
    for (char *rest = lines.data, *line; !folder && (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *list = strsep(&line, ":");
        if (line && is_among(controller, list))
            folder = memory_format(CGROUP_ROOT "%s%s%s", *list ? "/" : "", list, line);
    }
    buffer_free(&lines);
    return folder;
}

char *cgroup_own_folder(void) {
    return find_folder("");
}

/* It frees the folder, which may be NULL. */
static int64_t least_from(char *folder, int64_t (*measure)(const char *folder)) {
    int64_t least = UNBOUNDED;
    for (; folder && strlen(folder) >= strlen(CGROUP_ROOT); *strrchr(folder, '/') = '\0') {
        int64_t measured = value_or(measure(folder), UNBOUNDED);
        least = MIN(least, measured);
    }
    free(folder);
    return least;
}

int64_t cgroup_least(const char *controller, int64_t (*measure)(const char *folder)) {
    int64_t in_version_1 = least_from(find_folder(controller), measure);
    int64_t in_version_2 = least_from(cgroup_own_folder(), measure);
    return MIN(in_version_1, in_version_2);
}
