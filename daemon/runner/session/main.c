/* jobd-session: opens a PAM session for one job, is the job's parent meanwhile, and then ends as the job did. It is a
 * program of its own, since PAM's modules need a dynamically linked one. All signals are blocked, as in the runner. */
#include "daemon/os/site.h"
#include "daemon/runner/become_job.h"

#include <fcntl.h>
#include <security/pam_appl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* Nobody is there to answer a question. */
static int converse(int count, const struct pam_message **messages, struct pam_response **responses, void *unused) {
    (void)unused;
    for (int i = 0; i < count; i++) {
        if (messages[i]->msg_style != PAM_ERROR_MSG && messages[i]->msg_style != PAM_TEXT_INFO)
            return PAM_CONV_ERR;
        if (messages[i]->msg_style == PAM_ERROR_MSG)
            fprintf(stderr, "jobd: %s\n", messages[i]->msg);
    }
    *responses = calloc((size_t)count, sizeof **responses);
    return *responses ? PAM_SUCCESS : PAM_BUF_ERR;
}

static session_order *read_order(int fd, launch_plan *plan) {
    struct stat file;
    session_order *order =
        fstat(fd, &file) < 0 ? MAP_FAILED : mmap(NULL, (size_t)file.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    if (order == MAP_FAILED || !launch_plan_parse(plan, (char *)(order + 1), order->request_size))
        return NULL;
    plan->cgroup_members = (int)order->cgroup_members;
    return order;
}

/* Returns its wait status. */
static int run_job(const launch_plan *plan, launch_report *report) {
    pid_t pid = fork();
    if (pid == 0) {
        /* It leads a group, as without PAM. It stays in this session, by which it is found if its runner is lost. */
        setpgid(0, 0);
        report->job_group = getpid();
        _exit(become_job(plan, report));
    }
    if (pid < 0)
        return W_EXITCODE(become_job_fail(plan, report, STEP_EXEC, NULL), 0);
    sigset_t pending;
    sigpending(&pending);
    if (sigismember(&pending, SIGTERM)) /* it was stopped before it was there */
        kill(pid, SIGTERM);
    int status = 0;
    waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
    report->job_group = 0; /* before its number can be used again */
    waitpid(pid, &status, 0);
    return status;
}

static _Noreturn void end_with(int status) {
    if (WIFSIGNALED(status)) {
        sigset_t fatal;
        sigemptyset(&fatal);
        sigaddset(&fatal, WTERMSIG(status));
        prctl(PR_SET_DUMPABLE, 0);
        signal(WTERMSIG(status), SIG_DFL);
        kill(getpid(), WTERMSIG(status));
        sigprocmask(SIG_UNBLOCK, &fatal, NULL);
    }
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

int main(int argc, char **argv) {
    /* A PAM module that blocks must not hold the journal's lock or the runner's socket. */
    close_range(RUNNER_CONTROL_FD, RUNNER_LAST_FD, 0);
    prctl(PR_SET_NAME, "jobd-session");
    static launch_plan plan;
    session_order *order = argc == 2 ? read_order((int)strtol(argv[1], NULL, 10), &plan) : NULL;
    if (!order) {
        fputs("jobd-session is for jobd to start\n", stderr);
        return 126;
    }
    become_job_restore_open_files(&plan);
    pam_handle_t *pam = NULL;
    launch_step step = STEP_SESSION;
    int result = pam_start(plan.pam_service, plan.user, &(struct pam_conv){converse, NULL}, &pam);
    if (result == PAM_SUCCESS && (result = pam_set_item(pam, PAM_TTY, "jobd")) == PAM_SUCCESS) {
        result = pam_acct_mgmt(pam, 0);
        step = result == PAM_SUCCESS ? STEP_SESSION : STEP_ACCOUNT;
    }
    result = result == PAM_SUCCESS ? pam_open_session(pam, PAM_SILENT) : result;
    int status = result == PAM_SUCCESS
                     ? run_job(&plan, &order->report)
                     : W_EXITCODE(become_job_fail(&plan, &order->report, step, pam_strerror(pam, result)), 0);
    if (result == PAM_SUCCESS)
        pam_close_session(pam, PAM_SILENT);
    pam_end(pam, result);
    end_with(status);
}
