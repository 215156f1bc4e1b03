#include "daemon/os/console.h"

#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/base/units.h"
#include "proto/frame.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MOST_PENDING = 4 * MIB,
    ROOM_FOR_THE_LOG = 256 * KIB, /* beside that, so that a job's flood pushes out none of the daemon's lines */
    LARGEST_WRITE = 16 * KIB,
    PATIENCE_US = 250000,
    EXIT_PATIENCE_US = 1000000,
    MOST_WAITS_AT_EXIT = 4,
};

typedef struct {
    int fd;
    const char *name;
    buffer pending;
    size_t pending_of_log;
    buffer taken;   /* by its thread */
    size_t in_hand; /* how much of that has yet to be written */
    int64_t lost_lines;
    bool is_stalled; /* so nobody waits for it */
} outlet;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static outlet outlets[] = {{STDOUT_FILENO, "stdout", .in_hand = 0}, {STDERR_FILENO, "stderr", .in_hand = 0}};
static outlet *for_output = &outlets[0];
static outlet *const for_log = &outlets[1];
static bool is_json;

bool console_writes_json(void) {
    return is_json;
}

static int64_t count_lines(const char *data, size_t size) {
    int64_t count = 0;
    for (size_t i = 0; i < size; i++)
        count += data[i] == '\n';
    return count;
}

static int64_t count_lines_in_hand(const outlet *self) {
    return self->in_hand ? count_lines(self->taken.data + self->taken.size - self->in_hand, self->in_hand) : 0;
}

static void add_log_line(buffer *out, int priority, const char *message, json_t *details) {
    if (!is_json) {
        log_add_line(out, priority, message);
        return;
    }
    json_t *line = json_pack("{ssssso}", "time", units_format_time(clock_wall_ms()).text, "level",
                             priority <= LOG_ERR       ? "error"
                             : priority == LOG_WARNING ? "warning"
                                                       : "info",
                             "message", text_to_json_escaped(message));
    json_object_update(line, details);
    frame_add_line(out, line);
    json_decref(line);
}

/* Under the lock. */
static void report_loss(outlet *self) {
    if (!self->lost_lines)
        return;
    char message[100];
    snprintf(message, sizeof message, "%" PRId64 " lines were lost, since %s was not read in time", self->lost_lines,
             self->name);
    json_t *details = json_pack("{sI}", "lostLines", (json_int_t)self->lost_lines);
    add_log_line(&for_log->pending, LOG_WARNING, message, details);
    json_decref(details);
    self->lost_lines = 0;
    pthread_cond_broadcast(&changed);
}

static bool has_room(const outlet *self, bool is_for_log) {
    return self->pending.size <= MOST_PENDING || (is_for_log && self->pending_of_log <= ROOM_FOR_THE_LOG);
}

/* False once nobody will read any more. */
static bool write_all(outlet *self, const buffer *lines) {
    for (size_t done = 0; done < lines->size;) {
        ssize_t count = write(self->fd, lines->data + done, MIN(lines->size - done, LARGEST_WRITE));
        if (count < 0 && errno != EINTR && errno != EAGAIN)
            return false;
        if (count < 0)
            poll(&(struct pollfd){self->fd, POLLOUT, 0}, 1, -1);
        done += (size_t)MAX(count, 0);
        pthread_mutex_lock(&lock);
        self->in_hand = lines->size - done;
        pthread_mutex_unlock(&lock);
    }
    return true;
}

static _Noreturn void *write_lines(void *subject) {
    outlet *self = subject;
    buffer *lines = &self->taken;
    pthread_mutex_lock(&lock);
    for (;;) {
        while (!self->pending.size)
            pthread_cond_wait(&changed, &lock);
        *lines = self->pending;
        self->pending = (buffer){0};
        self->pending_of_log = 0;
        self->in_hand = lines->size;
        self->is_stalled = false;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&lock);
        bool is_written = write_all(self, lines);
        pthread_mutex_lock(&lock);
        if (is_written && has_room(for_log, true))
            report_loss(self);
        self->lost_lines += count_lines_in_hand(self);
        self->in_hand = 0;
        buffer_free(lines);
        pthread_cond_broadcast(&changed);
    }
}

static void add(outlet *self, const buffer *lines, bool is_of_log) {
    struct timespec deadline = clock_timespec(clock_steady_us() + PATIENCE_US);
    pthread_mutex_lock(&lock);
    while (!is_of_log && !has_room(self, false) && !self->is_stalled)
        if (pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline))
            self->is_stalled = !has_room(self, false);
    if (has_room(self, is_of_log)) {
        buffer_add(&self->pending, lines->data, lines->size);
        self->pending_of_log += is_of_log ? lines->size : 0;
    } else {
        self->lost_lines += count_lines(lines->data, lines->size);
    }
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

void console_add(int fd, const buffer *lines) {
    add(fd == STDOUT_FILENO ? for_output : for_log, lines, false);
}

void console_log(int priority, const char *message, json_t *details) {
    buffer line = {0};
    add_log_line(&line, priority, message, details);
    add(for_log, &line, true);
    buffer_free(&line);
}

static void log_plainly(int priority, const char *message) {
    console_log(priority, message, NULL);
}

/* Under the lock. It waits for as long as the reader goes on, up to a limit. */
static void drain(outlet *self) {
    size_t before = SIZE_MAX;
    for (int waits = 0; waits < MOST_WAITS_AT_EXIT && self->pending.size + self->in_hand < before; waits++) {
        before = self->pending.size + self->in_hand;
        struct timespec deadline = clock_timespec(clock_steady_us() + EXIT_PATIENCE_US);
        while (self->pending.size + self->in_hand &&
               !pthread_cond_clockwait(&changed, &lock, CLOCK_MONOTONIC, &deadline)) {
        }
    }
}

static void flush(void) {
    pthread_mutex_lock(&lock);
    if (for_output != for_log) {
        drain(for_output);
        for_output->lost_lines += count_lines(for_output->pending.data, for_output->pending.size);
        for_output->lost_lines += count_lines_in_hand(for_output);
        report_loss(for_output);
    }
    report_loss(for_log);
    drain(for_log);
    pthread_mutex_unlock(&lock);
}

void console_open(bool writes_json) {
    is_json = writes_json;
    struct stat output;
    struct stat log;
    /* One writer for one file, so that lines stay whole and in order. */
    if (fstat(STDOUT_FILENO, &output) == 0 && fstat(STDERR_FILENO, &log) == 0 && output.st_dev == log.st_dev &&
        output.st_ino == log.st_ino)
        for_output = for_log;
    for (outlet *each = for_output; each <= for_log; each++) {
        pthread_t thread;
        if ((errno = pthread_create(&thread, NULL, write_lines, each)))
            log_fatal("cannot start a thread for the log: %m");
        pthread_detach(thread);
    }
    log_redirect(log_plainly, flush);
    atexit(flush);
}
