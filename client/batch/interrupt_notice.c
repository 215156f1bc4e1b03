#include "client/batch/interrupt_notice.h"

#include "client/screen/terminal.h"
#include "proto/base/text.h"

#include <signal.h>
#include <unistd.h>

static buffer notice;

static void say_and_end(int number) {
    ssize_t written = write(STDERR_FILENO, notice.data, notice.size);
    (void)written;
    raise(number); /* so that a script that waits stops too */
}

void interrupt_notice_arm(const char *batch, bool is_all_submitted) {
    sigset_t only;
    sigset_t before;
    sigemptyset(&only);
    sigaddset(&only, SIGINT);
    sigprocmask(SIG_BLOCK, &only, &before);
    json_t *as_job = json_pack("{s[o]}", "argv", text_to_json(batch, strlen(batch)));
    buffer name = {0};
    describe_program(&name, as_job);
    buffer_truncate(&notice, 0);
    buffer_format(&notice, "%sjobctl: %s\n", isatty(STDERR_FILENO) ? "\n" : "",
                  is_all_submitted ? "the jobs go on" : "the jobs that were submitted so far go on");
    if (!is_all_submitted)
        buffer_format(&notice, "  add the rest:  the same command with --resume --batch %s\n", name.data);
    buffer_format(&notice,
                  "  follow them:   jobctl wait --batch %1$s, or jobctl logs -f --batch %1$s\n"
                  "  cancel them:   jobctl cancel --batch %1$s\n",
                  name.data);
    buffer_free(&name);
    json_decref(as_job);
    struct sigaction action;
    sigaction(SIGINT, NULL, &action);
    if (action.sa_handler != SIG_IGN)
        sigaction(SIGINT, &(struct sigaction){.sa_handler = say_and_end, .sa_flags = (int)SA_RESETHAND}, NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
}
