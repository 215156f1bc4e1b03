#include "daemon/os/file_watch.h"

#include "daemon/os/log.h"
#include "daemon/os/loop.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/inotify.h>
#include <unistd.h>

#define CHANGES (IN_CLOSE_WRITE | IN_ATTRIB | IN_CREATE | IN_DELETE | IN_MOVE | IN_DELETE_SELF | IN_MOVE_SELF)

static void (*report_change)(void);
static int watcher = -1; /* made on first use, since each user may have only a few */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *interests; /* keys: "WATCH/NAME", or "WATCH/" for every name */

static bool is_of_interest(int watch, const char *name) {
    char key[NAME_MAX + 16];
    snprintf(key, sizeof key, "%d/%s", watch, name);
    pthread_mutex_lock(&lock);
    bool found = json_object_get(interests, key) != NULL;
    pthread_mutex_unlock(&lock);
    return found;
}

static void on_events(evutil_socket_t fd, short what, void *unused) {
    (void)what, (void)unused;
    _Alignas(struct inotify_event) char events[4096];
    ssize_t size = read(fd, events, sizeof events);
    bool has_changed = false;
    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(void *)(events + at);
        has_changed =
            has_changed || !event->len || is_of_interest(event->wd, "") || is_of_interest(event->wd, event->name);
        at += (ssize_t)(sizeof *event + event->len);
    }
    if (has_changed)
        report_change();
}

void file_watch_init(void (*on_change)(void)) {
    report_change = on_change;
    interests = json_object();
}

/* False if there is no such path. */
static bool add_watch(const char *path, const char *name) {
    static struct event *readable;
    if (!report_change) /* the files are only being checked */
        return true;
    if (watcher < 0 && (watcher = inotify_init1(IN_CLOEXEC | IN_NONBLOCK)) >= 0) {
        readable = event_new(loop_base(), watcher, EV_READ | EV_PERSIST, on_events, NULL);
        event_add(readable, NULL);
    }
    int watch = watcher < 0 ? -1 : inotify_add_watch(watcher, path, CHANGES);
    if (watch < 0 && errno == ENOENT)
        return false;
    if (watch < 0)
        log_message(LOG_WARNING, "cannot watch %s (%m); changes there need `jobctl reload`", path);
    char *key = memory_format("%d/%s", watch, name);
    pthread_mutex_lock(&lock);
    json_object_set_new_nocheck(interests, key, json_true());
    pthread_mutex_unlock(&lock);
    free(key);
    return true;
}

void file_watch_name(const char *path) {
    char *folder = memory_string(path);
    /* Where a folder is missing too, its own name is watched for. */
    for (char *slash; (slash = strrchr(folder, '/'));) {
        *slash = '\0';
        if (slash[1] && add_watch(*folder ? folder : "/", slash + 1))
            break;
    }
    free(folder);
}

void file_watch_folder(const char *path) {
    file_watch_name(path);
    add_watch(path, "");
}

void file_watch_target(const char *path) {
    add_watch(path, "");
}
