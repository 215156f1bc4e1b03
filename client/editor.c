#include "client/editor.h"

#include "client/screen/terminal.h"
#include "proto/base/memory.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

char *editor_make_file(const char *prefix, const buffer *text) {
    const char *folder = getenv("TMPDIR");
    char *path = memory_format("%s/%s.XXXXXX", folder && *folder ? folder : "/tmp", prefix);
    int fd = mkstemp(path);
    if (fd < 0 || write(fd, text->size ? text->data : "", text->size) != (ssize_t)text->size || close(fd) < 0)
        die("cannot write %s: %m", path);
    return path;
}

bool editor_run(const char *path) {
    pid_t pid = fork();
    if (pid == 0) {
        execl("/bin/sh", "sh", "-c", "eval \"${VISUAL:-${EDITOR:-$(command -v sensible-editor || echo vi)}}\" '\"$0\"'",
              path, NULL);
        _exit(127);
    }
    signal(SIGINT, SIG_IGN); /* Ctrl-C is the editor's meanwhile */
    int status = 1;
    waitpid(pid, &status, 0);
    signal(SIGINT, SIG_DFL);
    return status == 0;
}
