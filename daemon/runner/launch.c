#include "daemon/runner/launch.h"

#include "proto/base/clock.h"
#include "proto/base/memory.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { IOPRIO_WHO_PROCESS = 1, IOPRIO_CLASS_SHIFT = 13, IOPRIO_USUAL_LEVEL = 4 };

/* The child runs in the runner's memory until its exec, which spares copying and then freeing the page tables. Unlike
 * with vfork the runner goes on meanwhile, so time limits hold for a child that blocks. The child must allocate nothing
 * and write only to its order and its report. The sanitizers cannot follow that. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SHARE_MEMORY 0
#else
#define SHARE_MEMORY CLONE_VM
#endif

typedef struct {
    const launch_plan *plan;
    int stdio[3];
    int journal_fd;
    journal_record record;
} child_order;

static launch_report *report;

/* "" if the request has ended. */
static const char *take_word(const char **at, const char *end) {
    const char *word = *at;
    const char *nul = memchr(word, 0, (size_t)(end - word));
    *at = nul ? nul + 1 : end;
    return nul ? word : "";
}

static void read_extras(launch_plan *plan, const char *at, const char *end) {
    plan->cgroup = take_word(&at, end);
    plan->granted = take_word(&at, end);
    memcpy(&plan->extras, at, MIN(sizeof plan->extras, (size_t)(end - at)));
}

bool launch_plan_parse(launch_plan *plan, char *bytes, size_t size) {
    const start_request *request = (const start_request *)(void *)bytes;
    if (size < sizeof *request || request->group_count > size || request->argument_count > size ||
        request->variable_count > size || request->input_size > size || !request->argument_count || request->slot < 0 ||
        request->slot >= JOURNAL_SLOTS)
        return false;
    size_t at = sizeof *request + request->group_count * sizeof(gid_t);
    size_t end = size - request->input_size;
    size_t first_variable = 2 + request->argument_count + 1;
    size_t count = first_variable + request->variable_count;
    char **words = memory_zeroed((count + 1) * sizeof *words);
    for (size_t i = 0; i < count; i++) {
        if (i == first_variable - 1)
            continue; /* the NULL that ends the arguments */
        const char *nul = at < end ? memchr(bytes + at, 0, end - at) : NULL;
        if (!nul) {
            free(words);
            return false;
        }
        words[i] = bytes + at;
        at = (size_t)(nul - bytes) + 1;
    }
    *plan = (launch_plan){.request = request,
                          .groups = (const gid_t *)(const void *)(request + 1),
                          .words = words,
                          .output_prefix = words[0],
                          .cwd = words[1],
                          .arguments = words + 2,
                          .variables = words + first_variable,
                          .input = bytes + end};
    read_extras(plan, bytes + at, bytes + end);
    return true;
}

static bool set_limit(unsigned resource, int64_t soft, int64_t hard) {
    if (soft == WIRE_INHERIT)
        return true;
    struct rlimit limit = {soft == WIRE_UNLIMITED ? RLIM_INFINITY : (rlim_t)soft,
                           hard == WIRE_UNLIMITED ? RLIM_INFINITY : (rlim_t)hard};
    return setrlimit(resource, &limit) == 0;
}

static bool set_limits(const start_request *request) {
    /* One more second as the hard limit, so that the job gets XCPU, which names the cause, before KILL. */
    int64_t cpu = request->cpu_seconds_limit;
    return set_limit(RLIMIT_CPU, cpu, cpu == WIRE_UNLIMITED ? cpu : cpu + 1) &&
           set_limit(RLIMIT_NOFILE, request->open_files_soft_limit, request->open_files_hard_limit) &&
           set_limit(RLIMIT_AS, request->address_space_limit, request->address_space_limit);
}

static bool become_user(const launch_plan *plan) {
    uid_t uid = (uid_t)plan->request->uid;
    gid_t gid = (gid_t)plan->request->gid;
    /* The pipes must be the user's, or the job could not open /dev/stdout and /dev/stderr. */
    return fchown(STDOUT_FILENO, uid, gid) == 0 && fchown(STDERR_FILENO, uid, gid) == 0 &&
           setgroups(plan->request->group_count, plan->groups) == 0 && setgid(gid) == 0 && setuid(uid) == 0;
}

static bool enter_cgroup(int members) {
    if (members < 0)
        errno = -members;
    return members >= 0 && write(members, "0", 1) == 1;
}

static const char *search_path(char *const *variables) {
    for (; *variables; variables++)
        if (strncmp(*variables, "PATH=", 5) == 0)
            return *variables + 5;
    return "";
}

/* execvp would search the runner's PATH, and hand a file that is no program to a shell. */
static void execute(const launch_plan *plan) {
    const char *name = plan->arguments[0];
    if (strchr(name, '/')) {
        execve(name, plan->arguments, plan->variables);
        return;
    }
    int cause = ENOENT;
    size_t name_size = strlen(name) + 1;
    for (const char *folder = search_path(plan->variables);; folder++) {
        size_t length = strcspn(folder, ":");
        char path[PATH_MAX];
        if (length + 1 + name_size <= sizeof path) {
            memcpy(path, folder, length);
            path[length] = '/';
            memcpy(path + length + (length > 0), name, name_size);
            execve(path, plan->arguments, plan->variables);
            if (errno != ENOENT && errno != ENOTDIR && errno != EACCES)
                return;
            if (errno == EACCES && access(path, F_OK) == 0)
                cause = EACCES;
        }
        folder += length;
        if (!*folder)
            break;
    }
    errno = cause;
}

/* Returns only the step that failed. */
static launch_step become_job(const launch_plan *plan, const int stdio[3]) {
    const start_request *request = plan->request;
    for (int fd = 0; fd < 3; fd++)
        if (stdio[fd] != fd && dup2(stdio[fd], fd) < 0)
            return STEP_DESCRIPTORS;
    if (*plan->cgroup && !enter_cgroup(plan->cgroup_members))
        return STEP_CGROUP;
    /* Now, and not at exec: a child that blocks further down must not hold the journal's lock or the sockets. */
    closefrom(3);
    umask((mode_t)request->umask);
    if (request->nice != WIRE_INHERIT && setpriority(PRIO_PROCESS, 0, (int)request->nice) < 0)
        return STEP_NICE;
    if (request->io_class != WIRE_INHERIT && syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0,
                                                     (int)request->io_class << IOPRIO_CLASS_SHIFT | IOPRIO_USUAL_LEVEL))
        return STEP_IO_CLASS;
    if (!set_limits(request))
        return STEP_LIMITS;
    if (request->uid != WIRE_INHERIT && !become_user(plan))
        return STEP_USER;
    /* The runner handles signals by blocking them, so the mask is all there is to reset. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    for (int number = 1; number < NSIG; number++)
        if (plan->early_signals & SIGNAL_BIT(number))
            kill(getpid(), number);
    report->missed_directory = chdir(plan->cwd) < 0;
    if (report->missed_directory && !(request->cwd_is_optional && chdir("/") == 0))
        return STEP_DIRECTORY;
    execute(plan);
    return STEP_EXEC;
}

static int run_child(void *argument) {
    child_order *order = argument;
    const launch_plan *plan = order->plan;
    setsid();
    order->record.pid = getpid();
    order->record.born_before_us = report->born_before_us = clock_microseconds(CLOCK_BOOTTIME);
    if (order->journal_fd >= 0)
        journal_write(order->journal_fd, &order->record, (size_t)plan->request->slot);
    launch_step step = become_job(plan, order->stdio);
    int cause = errno;
    report->failed_errno = cause;
    report->failed_step = step;
    const char *subject = step == STEP_EXEC ? plan->arguments[0] : step == STEP_DIRECTORY ? plan->cwd : "";
    char message[1024];
    int length = snprintf(message, sizeof message, "jobd: cannot %s%s%.800s: %s\n", launch_step_text(step),
                          *subject ? " " : "", subject, strerrordesc_np(cause));
    ssize_t written = cause == EAGAIN ? 0 : write(STDERR_FILENO, message, (size_t)length);
    (void)written; /* the record tells the cause too */
    return step == STEP_EXEC && (cause == ENOENT || cause == ENOTDIR) ? 127 : 126;
}

pid_t launch_job(const launch_plan *plan, const int stdio[3], int journal_fd, const journal_record *record) {
    if (!report) {
        void *shared = mmap(NULL, sizeof *report, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
        if (shared == MAP_FAILED)
            return -1;
        report = shared;
    }
    *report = (launch_report){0};
    static child_order order;
    static _Alignas(16) char stack[64 * 1024];
    order = (child_order){plan, {stdio[0], stdio[1], stdio[2]}, journal_fd, *record};
    /* A process of another user's never gets to share root's memory. */
    int sharing = plan->request->uid == WIRE_INHERIT ? SHARE_MEMORY : 0;
    return clone(run_child, stack + sizeof stack, sharing | SIGCHLD, &order);
}

const launch_report *launch_last_report(void) {
    return report;
}
