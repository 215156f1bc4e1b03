#include "daemon/runner/launch.h"

#include "daemon/os/site.h"
#include "proto/base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { UID_OF_NOBODY = 65534 };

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
    int session_fd; /* or -1 */
} child_order;

/* Mapped for as long as it is of the last job; and for good, unless it has a request. */
static session_order *shared;

/* Root makes it, so it takes nothing of the user's quota of keys. Where keys are forbidden, the job can use none. */
static bool leave_keyring(void) {
    return syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) >= 0 || errno == ENOSYS || errno == EPERM;
}

/* Returns only if it fails. */
static void become_session(const child_order *order) {
    char digits[16];
    snprintf(digits, sizeof digits, "%d", order->session_fd);
    fcntl(order->session_fd, F_SETFD, 0);
    fcntl(order->plan->cgroup_members, F_SETFD, 0);
    execveat(RUNNER_SESSION_FD, "", (char *[]){"jobd-session", digits, NULL}, (char *[]){NULL}, AT_EMPTY_PATH);
}

static int run_child(void *argument) {
    child_order *order = argument;
    const launch_plan *plan = order->plan;
    launch_report *report = &shared->report;
    setsid();
    order->record.pid = getpid();
    order->record.born_before_us = report->born_before_us = clock_microseconds(CLOCK_BOOTTIME);
    if (order->journal_fd >= 0)
        journal_write(order->journal_fd, &order->record, (size_t)plan->request->slot);
    for (int fd = 0; fd < 3; fd++)
        if (order->stdio[fd] != fd && dup2(order->stdio[fd], fd) < 0)
            return become_job_fail(plan, report, STEP_DESCRIPTORS, NULL);
    if (plan->request->uid != WIRE_INHERIT && !leave_keyring())
        return become_job_fail(plan, report, STEP_USER, NULL);
    if (order->session_fd < 0)
        return become_job(plan, report);
    become_session(order);
    return become_job_fail(plan, report, STEP_SESSION, errno == EACCES ? "jobd-session is not installed" : NULL);
}

/* `fd` is -1, or an empty file for the request. */
static bool share_order(const launch_plan *plan, int fd) {
    size_t request_size = fd < 0 ? 0 : plan->size;
    if (shared && (shared->request_size || request_size)) {
        munmap(shared, sizeof *shared + shared->request_size);
        shared = NULL;
    }
    size_t size = sizeof *shared + request_size;
    if (fd >= 0 && pwrite(fd, plan->request, request_size, sizeof *shared) != (ssize_t)request_size)
        return false;
    void *mapped =
        shared ? shared : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
    if (mapped == MAP_FAILED)
        return false;
    shared = mapped;
    *shared = (session_order){{.signals = plan->early_signals}, plan->cgroup_members, request_size};
    return true;
}

pid_t launch_job(const launch_plan *plan, const int stdio[3], int journal_fd, const journal_record *record) {
    static child_order order;
    static _Alignas(16) char stack[64 * 1024];
    int session_fd = *plan->pam_service ? memfd_create("session", MFD_CLOEXEC) : -1;
    order = (child_order){plan, {stdio[0], stdio[1], stdio[2]}, journal_fd, *record, session_fd};
    /* A process of another user's never gets to share root's memory, and reading an envFile allocates. */
    int sharing = plan->request->uid == WIRE_INHERIT && !*plan->env_file ? SHARE_MEMORY : 0;
    bool is_ready = (!*plan->pam_service || session_fd >= 0) && share_order(plan, session_fd);
    pid_t pid = is_ready ? clone(run_child, stack + sizeof stack, sharing | SIGCHLD, &order) : -1;
    if (session_fd >= 0)
        close(session_fd);
    return pid;
}

const launch_report *launch_last_report(void) {
    return &shared->report;
}

pid_t launch_group(pid_t pid) {
    pid_t below_session = shared->report.job_group;
    return below_session ? below_session : pid;
}

void launch_signal(const launch_plan *plan, pid_t pid, int number) {
    launch_report *report = &shared->report;
    bool switches_user = plan->request->uid != WIRE_INHERIT;
    if (!switches_user && !*plan->pam_service) {
        if (kill(-pid, number) < 0)
            kill(pid, number); /* it has no group of its own yet */
        return;
    }
    report->signals |= SIGNAL_BIT(number);
    if (!report->has_become_user || !(atomic_exchange(&report->signals, 0) & SIGNAL_BIT(number)))
        return;
    /* The real uid must be neither root's, which would reach root's processes, nor the user's, who could then stop
     * this. */
    if (switches_user && setresuid(UID_OF_NOBODY, (uid_t)plan->request->uid, 0) < 0)
        return;
    kill(-launch_group(pid), number);
    if (switches_user && (setresuid(0, 0, 0) < 0 || prctl(PR_SET_DUMPABLE, 1) < 0))
        _exit(1);
}
