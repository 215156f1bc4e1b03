#include "daemon/attempts/runner_link.h"

#include "daemon/attempts/runner_spawn.h"
#include "daemon/os/site.h"
#include "daemon/store/claims.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#define ALL_SLOTS ((UINT64_C(1) << JOURNAL_SLOTS) - 1)

struct runner_link {
    int64_t id; /* 0 without a journal */
    char pool[LONGEST_NAME + 1];
    pid_t pid;
    int fd;
    store_op op;
    /* Under the lock. */
    pthread_cond_t changed;
    bool is_registered;
    int references;
    uint64_t busy_slots;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

runner_path runner_link_path(int64_t id, const char *suffix) {
    runner_path path;
    snprintf(path.text, sizeof path.text, RUNNERS_FOLDER "/%016" PRIx64 "%s", (uint64_t)id, suffix);
    return path;
}

side_place runner_link_place(int64_t id, size_t slot, int64_t job, int64_t attempt) {
    side_place place = {.slot = slot, .job = job, .attempt = attempt};
    snprintf(place.runner, sizeof place.runner, RUNNERS_FOLDER "/%016" PRIx64, (uint64_t)id);
    return place;
}

static void note_registered(void *subject, int64_t unused) {
    (void)unused;
    runner_link *self = subject;
    pthread_mutex_lock(&lock);
    self->is_registered = true;
    pthread_cond_signal(&self->changed);
    pthread_mutex_unlock(&lock);
}

static store_status store_row(store_op *op) {
    runner_link *self = CONTAINER_OF(op, runner_link, op);
    pthread_mutex_lock(&lock);
    bool is_in_use = self->references > 0;
    pthread_mutex_unlock(&lock);
    if (!is_in_use) {
        store_runner_remove(self->id);
        return STORE_FINISHED;
    }
    store_runner_add(self->id, self->pool);
    store_after_commit(note_registered, self, 0);
    return STORE_PARKED;
}

static void destroy(store_op *op) {
    runner_link *self = CONTAINER_OF(op, runner_link, op);
    if (self->id) {
        unlink(runner_link_path(self->id, ".journal").text);
        unlink(runner_link_path(self->id, ".sock").text);
        unlink(runner_link_path(self->id, GRANT_FILE_SUFFIX).text);
        unlink(runner_link_path(self->id, OUTPUT_FILE_SUFFIX).text);
    }
    pthread_cond_destroy(&self->changed);
    free(self);
}

runner_link *runner_link_recover(int64_t id, int fd) {
    runner_link *self = memory_zeroed(sizeof *self);
    *self = (runner_link){.id = id, .fd = fd, .op = {.run = store_row, .finished = destroy}, .references = 1};
    pthread_cond_init(&self->changed, NULL);
    return self;
}

/* The lock goes with the descriptor to the runner, so it is held from before the runner exists until it is gone. */
static int create_journal(int64_t id) {
    journal empty;
    journal_init(&empty);
    int fd = open(runner_link_path(id, ".journal").text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || (flock(fd, LOCK_EX) == 0 && write(fd, &empty, sizeof empty) == sizeof empty))
        return fd;
    close(fd);
    errno = ENOSPC;
    return -1;
}

static bool spawn(runner_link *self) {
    int ends[2] = {-1, -1};
    int journal_fd = self->id ? create_journal(self->id) : -1;
    if ((!self->id || journal_fd >= 0) && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0) {
        runner_path socket_path = runner_link_path(self->id, ".sock");
        self->pid = runner_spawn(self->id ? socket_path.text : NULL, ends[1], journal_fd);
    }
    int cause = errno;
    self->fd = ends[0];
    if (ends[1] >= 0)
        close(ends[1]);
    if (journal_fd >= 0)
        close(journal_fd);
    errno = cause;
    return self->pid > 0;
}

/* Until it has greeted, a runner cannot be reached by a later daemon, and so must not be given a job. */
static bool await_greeting(const runner_link *self) {
    message_header header;
    journal greeting;
    errno = EAGAIN;
    return wire_read(self->fd, &header, sizeof header) && header.version == WIRE_VERSION &&
           wire_read_payload(self->fd, &header, &greeting, sizeof greeting);
}

runner_link *runner_link_start(const char *pool) {
    uint64_t random = 0;
    if (pool && getrandom(&random, sizeof random, 0) < 0)
        return NULL;
    runner_link *self = runner_link_recover(pool ? (int64_t)(random >> 1 | 1) : 0, -1);
    snprintf(self->pool, sizeof self->pool, "%s", pool ? pool : "");
    if (!spawn(self) || !await_greeting(self)) {
        int cause = errno;
        if (self->fd >= 0)
            close(self->fd);
        destroy(&self->op);
        errno = cause;
        return NULL;
    }
    if (pool)
        store_wake(&self->op);
    return self;
}

int runner_link_fd(const runner_link *self) {
    return self->fd;
}

pid_t runner_link_pid(const runner_link *self) {
    return self->pid;
}

int64_t runner_link_id(const runner_link *self) {
    return self->id;
}

size_t runner_link_take_slot(runner_link *self) {
    pthread_mutex_lock(&lock);
    while (!self->is_registered || self->busy_slots == ALL_SLOTS) {
        store_hurry();
        pthread_cond_wait(&self->changed, &lock);
    }
    size_t slot = (size_t)__builtin_ctzll(~self->busy_slots);
    self->busy_slots |= UINT64_C(1) << slot;
    self->references++;
    pthread_mutex_unlock(&lock);
    return slot;
}

void runner_link_hold(runner_link *self) {
    pthread_mutex_lock(&lock);
    self->references++;
    pthread_mutex_unlock(&lock);
}

static void release(runner_link *self, uint64_t slots) {
    pthread_mutex_lock(&lock);
    self->busy_slots &= ~slots;
    pthread_cond_signal(&self->changed);
    if (!--self->references)
        store_wake_soon(&self->op);
    pthread_mutex_unlock(&lock);
}

void runner_link_free_slot(runner_link *self, size_t slot) {
    release(self, UINT64_C(1) << slot);
}

void runner_link_close(runner_link *self) {
    if (self->fd >= 0)
        close(self->fd);
    self->fd = -1;
    if (self->id)
        release(self, 0);
    else
        destroy(&self->op);
}

/* From a runner that was too slow to answer during recovery. */
static bool read_late_greeting(int fd, const message_header *header, int64_t job, int64_t attempt,
                               journal_record *result) {
    journal *greeting = memory_zeroed(sizeof *greeting);
    const journal_record *record =
        wire_read_payload(fd, header, greeting, sizeof *greeting) ? journal_find(greeting, job, attempt) : NULL;
    bool has_ended = record && record->kind == RECORD_FINISHED;
    if (has_ended)
        *result = *record;
    free(greeting);
    return has_ended;
}

/* A thread that waits in recv is also woken when its peer reads, which would be once more for each job. */
static bool await_header(int fd, message_header *header) {
    poll(&(struct pollfd){fd, POLLIN, 0}, 1, -1);
    return wire_read(fd, header, sizeof *header);
}

static void pass_on_bytes(int fd, const message_header *header, const output_listener *listener) {
    buffer bytes = {0};
    if (wire_read(fd, buffer_reserve(&bytes, header->size), header->size)) {
        buffer_advance(&bytes, header->size);
        listener->on_bytes(listener->context, header->type == MESSAGE_STDERR, &bytes);
    }
    buffer_free(&bytes);
}

bool runner_link_await(runner_link *self, int64_t job, int64_t attempt, journal_record *result,
                       const output_listener *listener) {
    for (message_header header; await_header(self->fd, &header);) {
        int64_t lengths[STREAM_COUNT];
        if (header.type == MESSAGE_RESULT)
            return wire_read_payload(self->fd, &header, result, sizeof *result);
        if (header.type == MESSAGE_GREETING) {
            if (read_late_greeting(self->fd, &header, job, attempt, result))
                return true;
        } else if (listener && (header.type == MESSAGE_STDOUT || header.type == MESSAGE_STDERR)) {
            pass_on_bytes(self->fd, &header, listener);
        } else if (wire_read_payload(self->fd, &header, lengths, sizeof lengths) && header.type == MESSAGE_OUTPUT &&
                   listener) {
            listener->on_lengths(listener->context, lengths);
        }
    }
    return false;
}

journal_health runner_link_read_journal(int64_t id, journal *out) {
    buffer bytes = {0};
    while (!buffer_read_file(&bytes, runner_link_path(id, ".journal").text, sizeof *out) &&
           (errno == EMFILE || errno == ENFILE))
        clock_sleep_ms(100);
    journal_health health = journal_parse(bytes.data, bytes.size, out);
    buffer_free(&bytes);
    return health;
}
