/* The limit for any job runner: two processes that only vfork, exec and wait. usage: spawn COUNT PROGRAM... */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    if (argc < 3)
        return 2;
    pid_t twin = fork();
    int status = 0;
    for (long left = strtol(argv[1], NULL, 10) / 2; left && !status; left--) {
        pid_t pid = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork): it is what is measured
        if (pid == 0) {
            execv(argv[2], argv + 2);
            _exit(127);
        }
        waitpid(pid, &status, 0);
    }
    if (twin > 0 && !status)
        waitpid(twin, &status, 0);
    return status != 0;
}
