#include "daemon/runner/supervise.h"

#include "daemon/os/crash_point.h"
#include "daemon/os/processes.h"
#include "daemon/runner/capture.h"
#include "daemon/runner/freezer.h"
#include "daemon/runner/job_cgroup.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define NEVER INT64_MAX

enum {
    NOTICE_DELAY_MS = 10, /* a job that ends sooner costs the daemon no wake-up for its output */
    SEARCH_DELAY_MS = 20, /* a job that its process group's TERM ends costs no search */
    KILL_AGAIN_MS = 50,
    LONGEST_KILL_AGAIN_MS = 2000,
    GIVE_UP_MS = 10000, /* on leftovers that KILL does not end: another user's, or stuck in the kernel */
};

typedef struct {
    runner_state *runner;
    const launch_plan *plan;
    const start_request *request;
    journal_record *record;
    side_place place;
    capture streams[STREAM_COUNT];
    bool main_ended;
    bool has_children;
    bool stopping;
    bool is_frozen;
    int64_t time_left_ms; /* until its timeout, while it is frozen; or NEVER */
    pid_t termed_group;
    process_set termed;      /* those outside the group */
    int64_t first_search_us; /* on CLOCK_BOOTTIME; what is born later is part of the job's own tidying */
    int64_t first_kill_at;
    /* Deadlines, on the steady clock. */
    int64_t timeout_at;
    int64_t search_at;
    int64_t kill_at;
    int64_t notice_at;
} watch;

static void send_signal(pid_t target, int number) {
    kill(target, number);
    if (number == SIGTERM)
        kill(target, SIGCONT); /* a stopped process could not act on it */
}

/* The runner is a subreaper with one job, so everything below it is that job's. */
static void terminate_outside_group(watch *self) {
    process_set found = processes_below_self();
    self->first_search_us = MIN(self->first_search_us, clock_microseconds(CLOCK_BOOTTIME));
    for (const process *each = found.items; each < found.items + found.count; each++)
        if (each->group != self->termed_group && each->born_us <= self->first_search_us &&
            processes_add(&self->termed, each->pid))
            send_signal(each->pid, SIGTERM);
    processes_free(&found);
}

/* Returns how many were alive. Signal 0 only counts them. */
static int64_t signal_descendants(int number) {
    process_set found = processes_below_self();
    int64_t count = 0;
    for (const process *each = found.items; each < found.items + found.count; each++)
        count += !each->is_zombie && kill(each->pid, number) == 0;
    processes_free(&found);
    return count;
}

static void set_frozen(watch *self, bool is_frozen) {
    if (is_frozen == self->is_frozen || self->stopping)
        return;
    self->is_frozen = is_frozen;
    int64_t now = clock_steady_ms();
    if (is_frozen) {
        self->time_left_ms = self->timeout_at == NEVER ? NEVER : self->timeout_at - now;
        self->timeout_at = NEVER;
        freezer_stop_all();
    } else {
        self->timeout_at = self->time_left_ms == NEVER ? NEVER : now + self->time_left_ms;
        freezer_continue_all();
    }
}

static void begin_stopping(watch *self, record_ending ending) {
    if (self->stopping)
        return;
    set_frozen(self, false);
    self->stopping = true;
    self->record->ending = ending;
    /* The group first: unlike a search, that cannot miss a process that is being forked. */
    pid_t group = launch_group(self->record->pid);
    if (kill(-group, 0) == 0) {
        self->termed_group = group;
        send_signal(-self->termed_group, SIGTERM);
    }
    int64_t now = clock_steady_ms();
    self->timeout_at = NEVER;
    self->search_at = now + MIN(SEARCH_DELAY_MS, self->request->kill_grace_ms / 2);
    self->kill_at = now + self->request->kill_grace_ms;
}

static int64_t microseconds(struct timeval time) {
    return time.tv_sec * INT64_C(1000000) + time.tv_usec;
}

static void reap(watch *self) {
    journal_record *record = self->record;
    int status;
    struct rusage usage;
    pid_t pid;
    while ((pid = wait4(-1, &status, WNOHANG, &usage)) > 0) {
        record->cpu_us += microseconds(usage.ru_utime) + microseconds(usage.ru_stime);
        record->max_rss_bytes = MAX(record->max_rss_bytes, usage.ru_maxrss * INT64_C(1024));
        if (pid == record->pid && !self->main_ended) {
            self->main_ended = true;
            record->wait_status = status;
        }
    }
    self->has_children = pid == 0;
}

/* A job that has ended by itself keeps its own result. */
static void stop_unless_ended(watch *self, record_ending ending) {
    reap(self);
    if (!self->main_ended)
        begin_stopping(self, ending);
}

static void read_daemon(watch *self) {
    message_header header;
    int32_t number = 0;
    int fd = self->runner->control;
    if (!wire_read(fd, &header, sizeof header) || !wire_read_payload(fd, &header, &number, sizeof number))
        runner_state_hang_up(self->runner);
    else if (header.type == MESSAGE_CANCEL)
        stop_unless_ended(self, ENDING_CANCELLED);
    else if (header.type == MESSAGE_FREEZE && !self->main_ended)
        set_frozen(self, number);
    else if (header.type == MESSAGE_SIGNAL && !self->main_ended && number > 0 && number < NSIG)
        launch_signal(self->plan, self->record->pid, number);
}

static void meet_deadlines(watch *self) {
    int64_t now = clock_steady_ms();
    if (now >= self->timeout_at) {
        self->timeout_at = NEVER;
        stop_unless_ended(self, ENDING_TIMED_OUT);
    }
    if (now >= self->search_at) {
        self->search_at = NEVER;
        terminate_outside_group(self);
    }
    if (now >= self->kill_at) {
        self->first_kill_at = MIN(self->first_kill_at, now);
        self->kill_at = now + MIN(KILL_AGAIN_MS + now - self->first_kill_at, LONGEST_KILL_AGAIN_MS);
        /* A group's number stays taken only while it has members. */
        if (!self->main_ended ||
            waitid(P_PGID, (id_t)self->record->pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0)
            kill(-launch_group(self->record->pid), SIGKILL);
        job_cgroup_kill(self->plan);
        signal_descendants(SIGKILL);
    }
    if (now >= self->notice_at) {
        int64_t lengths[STREAM_COUNT] = {self->streams[0].length, self->streams[1].length};
        bool told =
            self->runner->control < 0 || wire_try_send(self->runner->control, MESSAGE_OUTPUT, lengths, sizeof lengths);
        self->notice_at = told ? NEVER : now + LONGEST_KILL_AGAIN_MS;
    }
}

static void handle_next_events(watch *self) {
    runner_state *runner = self->runner;
    struct pollfd fds[] = {{self->streams[0].read_end, POLLIN, 0},
                           {self->streams[1].read_end, POLLIN, 0},
                           {runner->signals, POLLIN, 0},
                           {runner->control >= 0 ? runner->control : runner->listener, POLLIN, 0}};
    int64_t deadline = MIN(MIN(self->timeout_at, self->search_at), MIN(self->kill_at, self->notice_at));
    poll(fds, COUNT_OF(fds), deadline == NEVER ? -1 : (int)MAX(0, MIN(deadline - clock_steady_ms(), INT32_MAX)));

    for (int stream = 0; stream < STREAM_COUNT; stream++)
        if (fds[stream].revents)
            capture_pump(&self->streams[stream]);
    if (fds[2].revents) {
        if (runner_state_read_signals(runner))
            begin_stopping(self, ENDING_EXITED);
        reap(self);
        if (self->stopping) /* the children of a hidden process show only now */
            self->search_at = MIN(self->search_at, clock_steady_ms() + SEARCH_DELAY_MS);
    }
    if (fds[3].revents && runner->control >= 0)
        read_daemon(self);
    else if (fds[3].revents)
        runner_state_accept(runner);
    if (self->notice_at == NEVER && (fds[0].revents || fds[1].revents || fds[3].revents))
        self->notice_at = clock_steady_ms() + NOTICE_DELAY_MS;
    if (self->has_children)
        meet_deadlines(self);
}

static void watch_until_ended(watch *self) {
    while (!self->main_ended)
        handle_next_events(self);
    set_frozen(self, false);
    self->timeout_at = NEVER;
    if (self->has_children && (self->stopping || !self->request->keep_leftovers)) {
        self->record->leftovers_killed = self->stopping ? 0 : signal_descendants(0);
        begin_stopping(self, ENDING_EXITED);
        while (self->has_children && clock_steady_ms() - GIVE_UP_MS < self->first_kill_at)
            handle_next_events(self);
    }
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        capture_flush(&self->streams[stream]);
}

static int open_input(const launch_plan *plan) {
    size_t size = plan->request->input_size;
    if (!size)
        return STDIN_FILENO; /* /dev/null */
    int fd = memfd_create("stdin", MFD_CLOEXEC);
    if (fd < 0 || pwrite(fd, plan->input, size, 0) == (ssize_t)size)
        return fd;
    close(fd);
    return -1;
}

/* Before the start is, so that no journal tells of a job whose grant is unknown. */
static bool record_grant(const watch *self) {
    const char *granted = self->plan->granted;
    if (!*granted || !*self->place.runner)
        return true;
    self->record->flags |= RECORD_HAS_GRANT;
    return side_file_write(&self->place, SIDE_GRANT, granted, strlen(granted));
}

static bool start(watch *self, launch_plan *plan) {
    const start_request *request = plan->request;
    bool ready = true;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        ready = capture_open(&self->streams[stream], stream, plan, &self->place) && ready;
        self->streams[stream].echo_fd = plan->extras.echoes_output ? &self->runner->control : NULL;
    }
    int stdio[] = {open_input(plan), self->streams[0].write_end, self->streams[!request->merges_streams].write_end};
    *self->record =
        (journal_record){.job = request->job,
                         .attempt = request->attempt,
                         .kind = RECORD_STARTED,
                         .flags = RECORD_CAN_FREEZE | (uint64_t)plan->extras.job_slot << RECORD_JOB_SLOT_SHIFT,
                         .born_after_us = clock_microseconds(CLOCK_BOOTTIME),
                         .started_at_ms = clock_wall_ms()};
    if (ready && stdio[0] >= 0 && record_grant(self) && runner_state_record(self->runner, (size_t)request->slot)) {
        CRASH_POINT("runner-recorded-start");
        plan->cgroup_members = job_cgroup_create(plan);
        self->record->pid = launch_job(plan, stdio, self->runner->journal_fd, self->record);
    }
    self->record->failed_errno = self->record->pid > 0 ? 0 : errno;
    if (plan->cgroup_members > 0)
        close(plan->cgroup_members);
    if (stdio[0] > STDIN_FILENO)
        close(stdio[0]);
    if (request->timeout_ms != WIRE_UNLIMITED)
        self->timeout_at = clock_steady_ms() + request->timeout_ms + 1;
    return self->has_children = self->record->pid > 0;
}

static void describe_end(watch *self) {
    journal_record *record = self->record;
    const launch_report *report = launch_last_report();
    record->kind = RECORD_FINISHED;
    record->finished_at_ms = clock_wall_ms();
    record->born_before_us = report->born_before_us;
    record->failed_step = report->failed_step;
    record->failed_errno = report->failed_errno;
    record->flags |= RECORD_COUNTS_LEFTOVERS;
    record->flags |= report->missed_directory ? RECORD_RAN_ELSEWHERE : 0;
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        record->length[stream] = self->streams[stream].length;
        record->flags |= capture_is_whole(&self->streams[stream]) ? 0 : RECORD_OUTPUT_LOST;
    }
    job_cgroup_describe(self->plan, record);
    self->runner->leaving = self->runner->leaving || self->has_children;
    record->flags |= self->runner->leaving ? RECORD_RUNNER_LINGERS : 0;
}

/* What was left behind must find its pipes open and drained, and must not be mistaken for the next job's. */
static void linger(watch *self) {
    runner_state_close(self->runner);
    for (int stream = 0; stream < STREAM_COUNT; stream++) {
        self->streams[stream].discard = true;
        capture_release_write_end(&self->streams[stream]);
    }
    while (self->has_children)
        handle_next_events(self);
    job_cgroup_remove(self->plan);
}

void supervise_attempt(runner_state *runner, launch_plan *plan) {
    size_t slot = (size_t)plan->request->slot;
    watch self = {.runner = runner,
                  .plan = plan,
                  .request = plan->request,
                  .record = &runner->journal.slots[slot],
                  .place = {.slot = slot, .job = plan->request->job, .attempt = plan->request->attempt},
                  .first_search_us = NEVER,
                  .first_kill_at = NEVER,
                  .timeout_at = NEVER,
                  .search_at = NEVER,
                  .kill_at = NEVER,
                  .notice_at = NEVER};
    const char *socket_path = runner->socket_path;
    if (socket_path)
        snprintf(self.place.runner, sizeof self.place.runner, "%.*s", (int)(strrchr(socket_path, '.') - socket_path),
                 socket_path);
    if (start(&self, plan)) {
        CRASH_POINT("runner-forked");
        watch_until_ended(&self);
        describe_end(&self);
        CRASH_POINT("runner-saw-exit");
    }
    /* exec fails with EAGAIN when the job's user is at their limit on processes. */
    if (self.record->pid <= 0 || (self.record->failed_step == STEP_EXEC && self.record->failed_errno == EAGAIN))
        *self.record = (journal_record){.kind = RECORD_EMPTY,
                                        .ending = ENDING_NOT_STARTED,
                                        .failed_step = self.record->failed_step,
                                        .failed_errno = self.record->failed_errno};
    runner_state_record(runner, slot);
    job_cgroup_remove(plan);
    CRASH_POINT("runner-recorded-finish");
    if (runner->control >= 0)
        wire_send(runner->control, MESSAGE_RESULT, self.record, sizeof *self.record);
    if (self.has_children)
        linger(&self);
    for (int stream = 0; stream < STREAM_COUNT; stream++)
        capture_close(&self.streams[stream]);
    processes_free(&self.termed);
}
