/* jobd's command line. Main thread. */
#pragma once

#include <stdbool.h>

typedef enum { TASK_SERVE, TASK_CHECK, TASK_STOP_JOBS, TASK_RESTORE, TASK_ACCEPT_LOSS } daemon_task;
typedef enum { ON_TERM_USUAL, ON_TERM_WAIT, ON_TERM_STOP, ON_TERM_LEAVE } term_action;

/* A text is NULL unless it was given. */
typedef struct {
    const char *config;
    const char *crontab;
    const char *socket;
    const char *state;
    const char *http;
    const char *backup;
    const char *cgroup;
    bool logs_json;
    term_action on_term;
    daemon_task task;
} daemon_options;

/* It exits for wrong usage, --help and --version. */
daemon_options daemon_options_parse(int argc, char **argv);
