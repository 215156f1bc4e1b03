#include "client/subprocess.h"

#include "proto/base/memory.h"
#include "proto/base/units.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

char **subprocess_split_words(const buffer *words) {
    char **list = memory_zeroed((words->size + 1) * sizeof *list);
    size_t count = 0;
    BUFFER_EACH_WORD (word, words)
        list[count++] = (char *)word;
    return list;
}

int subprocess_run(const buffer *words, buffer *output) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDERR_FILENO);
    char **list = subprocess_split_words(words);
    pid_t pid;
    bool has_started = posix_spawnp(&pid, words->data, &files, NULL, list, environ) == 0;
    close(ends[1]);
    buffer unwanted = {0};
    buffer_read_fd(output ? output : &unwanted, ends[0], GIB);
    close(ends[0]);
    buffer_free(&unwanted);
    free(list);
    posix_spawn_file_actions_destroy(&files);
    int status;
    return has_started && waitpid(pid, &status, 0) == pid && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}
