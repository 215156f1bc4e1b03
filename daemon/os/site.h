/* Facts about this daemon. main fills them in before any thread starts, and then makes the state folder the current
 * directory, so every path into it is relative. Any thread may read them. */
#pragma once

#include <stdint.h>
#include <sys/resource.h>
#include <sys/types.h>

#define OUTPUT_FOLDER "output"
#define RUNNERS_FOLDER "runners"
#define HOOKS_FOLDER "hooks"

/* Root's daemon holds these two open from its start, and its runners inherit them. */
enum { RUNNER_SESSION_FD = 5, RUNNER_ALLOWANCE_FD = 6, RUNNER_LAST_FD = 6 };

typedef struct {
    const char *socket_path;
    const char *state_folder;
    const char *crontab_path; /* from --crontab, or NULL */
    const char *start_folder; /* with that: the directory that it was started in */
    const char *http_address; /* from the command line, or NULL */
    int passed_socket;        /* from the service manager, or -1 */
    char boot_id[40];
    int64_t started_at_ms;
    int runner_program; /* held open, so that replacing the file does not change which runner is started */
    /* As the daemon was started; it changes its own, and jobs get these. */
    mode_t umask;
    struct rlimit open_files;
} site_facts;

extern site_facts site;
