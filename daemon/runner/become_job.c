#include "daemon/runner/become_job.h"

#include "daemon/runner/job_variables.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <linux/keyctl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { IOPRIO_WHO_PROCESS = 1, IOPRIO_CLASS_SHIFT = 13, IOPRIO_USUAL_LEVEL = 4 };

/* With `only_lowers`, for a limit that a PAM session may have set. */
static bool set_limit(unsigned resource, int64_t soft, int64_t hard, bool only_lowers) {
    if (soft == WIRE_INHERIT)
        return true;
    struct rlimit most = {RLIM_INFINITY, RLIM_INFINITY};
    if (only_lowers)
        getrlimit(resource, &most);
    struct rlimit limit = {MIN(soft == WIRE_UNLIMITED ? RLIM_INFINITY : (rlim_t)soft, most.rlim_cur),
                           MIN(hard == WIRE_UNLIMITED ? RLIM_INFINITY : (rlim_t)hard, most.rlim_max)};
    return setrlimit(resource, &limit) == 0;
}

bool become_job_restore_open_files(const launch_plan *plan) {
    return plan->extras.has_open_files_limit ||
           set_limit(RLIMIT_NOFILE, plan->request->open_files_soft_limit, plan->request->open_files_hard_limit, false);
}

static bool set_limits(const launch_plan *plan) {
    const start_request *request = plan->request;
    bool has_session = *plan->pam_service;
    /* One more second as the hard limit, so that the job gets XCPU, which names the cause, before KILL. */
    int64_t cpu = request->cpu_seconds_limit;
    int64_t files = plan->extras.has_open_files_limit ? request->open_files_soft_limit : WIRE_INHERIT;
    return set_limit(RLIMIT_CPU, cpu, cpu == WIRE_UNLIMITED ? cpu : cpu + 1, has_session) &&
           (has_session || become_job_restore_open_files(plan)) &&
           set_limit(RLIMIT_NOFILE, files, files, has_session) &&
           set_limit(RLIMIT_AS, request->address_space_limit, request->address_space_limit, has_session);
}

static bool set_nice(const launch_plan *plan) {
    int64_t wanted = plan->request->nice;
    int of_session = *plan->pam_service ? getpriority(PRIO_PROCESS, 0) : 0;
    return wanted == WIRE_INHERIT || (of_session > 0 && of_session > wanted) ||
           setpriority(PRIO_PROCESS, 0, (int)wanted) == 0;
}

static bool become_user(const launch_plan *plan) {
    uid_t uid = (uid_t)plan->request->uid;
    gid_t gid = (gid_t)plan->request->gid;
    /* The pipes must be the user's, or the job could not open /dev/stdout and /dev/stderr. */
    if (fchown(STDOUT_FILENO, uid, gid) < 0 || fchown(STDERR_FILENO, uid, gid) < 0 ||
        setgroups(plan->request->group_count, plan->groups) < 0 || setgid(gid) < 0 || setuid(uid) < 0)
        return false;
    /* As at a login, so that the user's own keys can be read. */
    syscall(SYS_keyctl, KEYCTL_LINK, KEY_SPEC_USER_KEYRING, KEY_SPEC_SESSION_KEYRING);
    return true;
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
static void execute(const launch_plan *plan, char *const *variables) {
    const char *name = plan->arguments[0];
    if (strchr(name, '/')) {
        execve(name, plan->arguments, variables);
        return;
    }
    int cause = ENOENT;
    size_t name_size = strlen(name) + 1;
    for (const char *folder = search_path(variables);; folder++) {
        size_t length = strcspn(folder, ":");
        char path[PATH_MAX];
        if (length + 1 + name_size <= sizeof path) {
            memcpy(path, folder, length);
            path[length] = '/';
            memcpy(path + length + (length > 0), name, name_size);
            execve(path, plan->arguments, variables);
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

/* Returns only the step that failed. Where errno does not tell why, `why` does. */
static launch_step take_steps(const launch_plan *plan, launch_report *report, problem *why) {
    const start_request *request = plan->request;
    if (*plan->cgroup && !enter_cgroup(plan->cgroup_members))
        return STEP_CGROUP;
    /* Now, and not at exec: a child that blocks further down must not hold the journal's lock or the sockets. */
    closefrom(3);
    umask((mode_t)request->umask);
    if (!set_nice(plan))
        return STEP_NICE;
    if (request->io_class != WIRE_INHERIT && syscall(SYS_ioprio_set, IOPRIO_WHO_PROCESS, 0,
                                                     (int)request->io_class << IOPRIO_CLASS_SHIFT | IOPRIO_USUAL_LEVEL))
        return STEP_IO_CLASS;
    if (!set_limits(plan))
        return STEP_LIMITS;
    if (request->uid != WIRE_INHERIT && !become_user(plan))
        return STEP_USER;
    /* The runner handles signals by blocking them, so the mask is all there is to reset. */
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    report->has_become_user = true;
    signal_set signals = atomic_exchange(&report->signals, 0);
    for (int number = 1; signals && number < NSIG; number++)
        if (signals & SIGNAL_BIT(number))
            kill(getpid(), number);
    report->missed_directory = chdir(plan->cwd) < 0;
    if (report->missed_directory && !(request->cwd_is_optional && chdir("/") == 0))
        return STEP_DIRECTORY;
    char **variables = *plan->env_file ? job_variables_read(plan, why) : plan->variables;
    if (!variables)
        return STEP_ENV_FILE;
    execute(plan, variables);
    return STEP_EXEC;
}

int become_job(const launch_plan *plan, launch_report *report) {
    problem why;
    *why.message = '\0';
    launch_step step = take_steps(plan, report, &why);
    return become_job_fail(plan, report, step, *why.message ? why.message : NULL);
}

int become_job_fail(const launch_plan *plan, launch_report *report, launch_step step, const char *cause) {
    int number = cause ? 0 : errno;
    report->failed_errno = number;
    report->failed_step = step;
    const char *subject = step == STEP_EXEC        ? plan->arguments[0]
                          : step == STEP_DIRECTORY ? plan->cwd
                          : step == STEP_ENV_FILE  ? plan->env_file
                                                   : "";
    char message[1200];
    int length = snprintf(message, sizeof message, "jobd: cannot %s%s%.800s: %.200s\n", launch_step_text(step),
                          *subject ? " " : "", subject, cause ? cause : strerrordesc_np(number));
    ssize_t written = number == EAGAIN ? 0 : write(STDERR_FILENO, message, (size_t)length);
    (void)written; /* the record tells the step too */
    return step == STEP_EXEC && (number == ENOENT || number == ENOTDIR) ? 127 : 126;
}
