#include "daemon/os/crash_point.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef JOBD_TEST_BUILD
void crash_point(const char *name) {
    const char *wanted = getenv("JOBD_CRASH_AT");
    if (!wanted || strcmp(wanted, name) != 0)
        return;
    char mark[32];
    snprintf(mark, sizeof mark, "crash.%d", getpid());
    if (rename("crash.armed", mark) == 0)
        raise(SIGSTOP);
}
#endif
