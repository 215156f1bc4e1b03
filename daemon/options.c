#include "daemon/options.h"

#include "proto/version.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "usage: jobd [--config FILE] [--socket PATH] [--state-dir DIR] [--http ADDRESS:PORT] [--cgroup PATH]\n"
    "            [--crontab FILE] [--log-format text|json] [--on-term wait|stop|leave] [--check]\n"
    "       jobd [--state-dir DIR] (--stop-jobs | --restore FILE | --accept-loss)\n"
    "\n"
    "Runs jobs in pools, for jobctl and other clients. It stays in the foreground.\n"
    "\n"
    "  --config FILE    the config file; none is needed\n"
    "  --socket PATH    where to listen\n"
    "  --state-dir DIR  where jobs, results and output are kept\n"
    "  --http ADDRESS:PORT\n"
    "                   serve /stats, /metrics and /healthz there\n"
    "  --cgroup PATH    a delegated cgroup, below which jobs are held to their limits\n"
    "  --crontab FILE   run this table as a container's cron: with this environment, and with its output here\n"
    "  --log-format text|json\n"
    "                   json writes one object for each line\n"
    "  --on-term wait|stop|leave\n"
    "                   what TERM means for running jobs (default: leave; with --crontab, wait)\n"
    "  --check          check the config and the crontabs, and exit\n"
    "  --stop-jobs      stop the jobs that the last daemon left running, and exit\n"
    "  --restore FILE   put a copy made by `jobctl backup` in place of the state, and exit\n"
    "  --accept-loss    go on with a database that has lost acknowledged changes, and exit\n"
    "  --version        print the version and exit\n";

static _Noreturn void refuse_usage(void) {
    fputs(USAGE, stderr);
    exit(2);
}

/* From 1. The list ends with NULL. */
static int choose(const char *name, const char *const *choices) {
    for (int i = 0; choices[i]; i++)
        if (strcmp(choices[i], optarg) == 0)
            return i + 1;
    fprintf(stderr, "jobd: --%s has no such value\n", name);
    refuse_usage();
}

daemon_options daemon_options_parse(int argc, char **argv) {
    enum { TEXT = 256, LOG_FORMAT, ON_TERM, VERSION };
    daemon_options chosen = {0};
    const char **const texts[] = {&chosen.config, &chosen.crontab, &chosen.socket,
                                  &chosen.state,  &chosen.http,    &chosen.cgroup};
    static const struct option known[] = {
        {"config", required_argument, NULL, TEXT},
        {"crontab", required_argument, NULL, TEXT},
        {"socket", required_argument, NULL, TEXT},
        {"state-dir", required_argument, NULL, TEXT},
        {"http", required_argument, NULL, TEXT},
        {"cgroup", required_argument, NULL, TEXT},
        {"log-format", required_argument, NULL, LOG_FORMAT},
        {"on-term", required_argument, NULL, ON_TERM},
        {"check", no_argument, NULL, TASK_CHECK},
        {"stop-jobs", no_argument, NULL, TASK_STOP_JOBS},
        {"restore", required_argument, NULL, TASK_RESTORE},
        {"accept-loss", no_argument, NULL, TASK_ACCEPT_LOSS},
        {"version", no_argument, NULL, VERSION},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option, index = 0; (option = getopt_long(argc, argv, "h", known, &index)) != -1;) {
        if (option == 'h' || option == VERSION) {
            fputs(option == 'h' ? USAGE : "jobd " JOBD_VERSION "\n", stdout);
            exit(0);
        } else if (option == TEXT) {
            *texts[index] = optarg;
        } else if (option == LOG_FORMAT) {
            chosen.logs_json = choose("log-format", (const char *const[]){"text", "json", NULL}) == 2;
        } else if (option == ON_TERM) {
            chosen.on_term = (term_action)choose("on-term", (const char *const[]){"wait", "stop", "leave", NULL});
        } else if (option == '?' || chosen.task) {
            refuse_usage();
        } else {
            chosen.task = (daemon_task)option;
            chosen.backup = option == TASK_RESTORE ? optarg : NULL;
        }
    }
    if (optind < argc)
        refuse_usage();
    return chosen;
}
