#include "client/caller_runs.h"

#include "client/screen/terminal.h"
#include "client/subprocess.h"
#include "proto/base/environment.h"
#include "proto/base/text.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static const char *variable_or(const char *name, const char *fallback) {
    const char *value = getenv(name);
    return value ? value : fallback;
}

static void add_time_limit(const job_spec *spec, buffer *words) {
    buffer_add_word(words, "/usr/bin/timeout");
    buffer_format(words, "--kill-after=%.3f%c",
                  (double)(value_or(spec->kill_grace, job_spec_defaults()->kill_grace) + 1) / 1000, 0);
    buffer_format(words, "%.3f%c", (double)spec->timeout / 1000, 0);
}

static _Noreturn void become_job(const job_spec *spec) {
    sigset_t none;
    sigemptyset(&none);
    signal(SIGINT, SIG_DFL);
    signal(SIGTERM, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    umask((mode_t)spec->umask);
    int input = memfd_create("stdin", MFD_CLOEXEC);
    if (pwrite(input, spec->input.size ? spec->input.data : "", spec->input.size, 0) < 0 ||
        dup2(input, STDIN_FILENO) < 0)
        die_with(EXIT_NO_STATUS, "cannot give the job its input: %m");
    if (chdir(spec->cwd.data) < 0)
        die_with(EXIT_NO_STATUS, "cannot enter the directory %s: %m", spec->cwd.data);

    buffer defaults = {0};
    buffer variables = {0};
    buffer words = {0};
    environment_add_defaults(&defaults, variable_or("USER", ""), variable_or("HOME", "/"),
                             variable_or("SHELL", "/bin/sh"));
    environment_merge(&variables, &defaults, &spec->env);
    if (value_or(spec->timeout, UNBOUNDED) != UNBOUNDED)
        add_time_limit(spec, &words);
    job_spec_add_program(spec, &words);
    environ = subprocess_split_words(&variables);
    execvp(words.data, subprocess_split_words(&words));
    die_with(errno == ENOENT ? 127 : 126, "cannot run %s: %m", words.data);
}

int caller_runs(job_spec *spec, const json_t *reply) {
    if (!spec->interpreter.data)
        text_from_json(json_object_get(reply, "interpreter"), &spec->interpreter);
    say("pool %s is full, so the job runs here (callerRuns)", job_spec_pool(spec));
    signal(SIGCHLD, SIG_DFL);
    pid_t pid = fork();
    if (pid == 0)
        become_job(spec);
    int status;
    if (pid < 0 || waitpid(pid, &status, 0) < 0)
        die("cannot run the job: %m");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
