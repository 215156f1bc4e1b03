#include "client/verbs.h"

#include "proto/base/text.h"

#define CLEAN_ENV                                                                                                      \
    { "clean-env", NULL, "leave your environment out", 0 }
#define OF_POOL                                                                                                        \
    { "pool", "NAME", "only this pool's", 0 }
#define OF_BATCH                                                                                                       \
    { "batch", "NAME", "the jobs of this batch", 0 }
#define OF_STATE                                                                                                       \
    { "state", "STATE,...", "only jobs in these states", 0 }
#define OF_NAME                                                                                                        \
    { "name", "NAME", "only jobs with this name", 0 }

#define NEEDS                                                                                                          \
    {"cpus", "N", "start once it can have so many CPUs; two decimals may follow", 0},                                  \
        {"memory", "SIZE", "likewise for memory, such as 16G", 0}, {                                                   \
        "gpus", "N", "likewise for GPUs; jobs with 0.5 share one, and 0 hides them all", 0                             \
    }

static const option SUBMIT[] = {NEEDS, CLEAN_ENV, {0}};
static const option BATCH[] = {
    {"batch", "NAME", "its name, for list, wait, cancel and retry (default: a new one)", 0},
    {"wait", NULL, "wait for the jobs, with a progress bar and a summary of failures", 0},
    {"print", NULL, "wait, and write each job's output whole, in input order", 0},
    {"fail-fast", NULL, "wait, and cancel the rest at the first failure", 0},
    {"jsonl", NULL, "each line is a job as a JSON object", 0},
    {"shell", "TEXT", "a shell command for each value; the value is quoted for you", 0},
    {"null", NULL, "values end with a NUL, as from find -print0", '0'},
    NEEDS,
    CLEAN_ENV,
    {0},
};
static const option WAIT[] = {
    {"all", NULL, "all your jobs that are unfinished now", 0},     OF_POOL, OF_BATCH,
    {"timeout", "DURATION", "give up waiting after this long", 0}, {0},
};
static const option LOGS[] = {
    {"follow", NULL, "go on until the job has ended", 'f'},
    {"attempt", "N", "this attempt's output (default: the latest)", 0},
    {0},
};
static const option LIST[] = {
    OF_POOL,
    OF_STATE,
    OF_NAME,
    OF_BATCH,
    {"limit", "N", "the newest N (default: 100)", 'n'},
    {"all", NULL, "no limit", 0},
    {"before", "ID", "only jobs older than this one", 0},
    {0},
};
static const option QUEUE[] = {
    OF_POOL,
    OF_STATE,
    OF_NAME,
    OF_BATCH,
    {"limit", "N", "the first N (default: 100)", 'n'},
    {"all", NULL, "as many as one reply holds", 0},
    {0},
};
static const option SHOW[] = {{"env", NULL, "add its environment", 0}, {"stdin", NULL, "add its input", 0}, {0}};
static const option CANCEL[] = {OF_BATCH, {"all", NULL, "all your unfinished jobs", 0}, OF_POOL, {0}};
static const option RETRY[] = {{"batch", "NAME", "the jobs of this batch that did not succeed", 0}, {0}};
static const option CLEAN[] = {
    OF_POOL, OF_STATE, OF_NAME, OF_BATCH, {"older-than", "DURATION", "only jobs that ended this long ago", 0}, {0},
};
static const option BY_POOL[] = {OF_POOL, {0}};
static const option STATS[] = {OF_POOL, {"prometheus", NULL, "print all metrics, as /metrics has them", 0}, {0}};
static const option WEB[] = {{"port", "N", "the port on 127.0.0.1 (default: a free one)", 0}, {0}};
static const option POOL_SHUTDOWN[] = {{"now", NULL, "also stop its running jobs and cancel the queued ones", 0}, {0}};
static const option SHUTDOWN[] = {{"now", NULL, "stop the running jobs", 0}, {0}};

static const option CRONTAB[] = {
    {"user", "USER", "this user's table (root only)", 'u'},
    {"list", NULL, "print the table", 'l'},
    {"edit", NULL, "edit it with $VISUAL or $EDITOR", 'e'},
    {"remove", NULL, "remove it", 'r'},
    {"interactive", NULL, "ask before removing it", 'i'},
    {"dry-run", NULL, "only check FILE", 'n'},
    {"test", NULL, "the same", 'T'},
    {0},
};
static const option CRON_NEXT[] = {
    {"tz", "ZONE", "an IANA zone (default: yours)", 0},
    {"from", "TIME", "the times after this one (default: now)", 0},
    {"count", "COUNT", "how many (default: 5)", 'n'},
    {0},
};
static const option CRON_CHECK[] = {
    {"system", NULL, "the tables have a user column (default: /etc/crontab and those in cron.d)", 0}, {0}};

#define COMMAND_FORMS "[OPTIONS] 'SHELL TEXT'\n[OPTIONS] -- PROGRAM [ARGUMENT...]"

const verb VERBS[] = {
    {"submit", "add", verb_submit, COMMAND_FORMS, "Queue a job and print its id", .options = SUBMIT, true, true},
    {"run", NULL, verb_run, COMMAND_FORMS, "Run a job, pass on its output, and exit as it did", .options = SUBMIT, true,
     true},
    {"batch", NULL, verb_batch,
     "[OPTIONS] [--jsonl] [FILE]\n[OPTIONS] [-0] -- PROGRAM [ARGUMENT...] {}\n[OPTIONS] [-0] --shell 'TEXT {}'",
     "Queue a job for each line, or for each value in place of {}, {.} or {/}", .options = BATCH, true},
    {"wait", NULL, verb_wait, "ID...\n--all [--pool NAME]\n--batch NAME", "Wait for jobs to end", .options = WAIT,
     .words = WORDS_JOBS},
    {"logs", "log", verb_logs, "ID [-f] [--attempt N]", "Write a job's output", .options = LOGS, .words = WORDS_JOB},
    {"follow", NULL, verb_follow, "ID", "The same as logs -f", .options = LOGS, .words = WORDS_JOB},
    {"list", "status", verb_list, "[OPTIONS]", "List jobs", .options = LIST},
    {"queue", NULL, verb_queue, "[OPTIONS]", "Show what runs, what is next, and why it waits", .options = QUEUE},
    {"resources", NULL, verb_resources, "", "Show the machine's CPUs, memory and GPUs, and who has them",
     .autostart = AUTOSTART_ALWAYS},
    {"show", NULL, verb_show, "ID", "Show all about one job", .options = SHOW, .words = WORDS_JOB},
    {"cancel", "kill", verb_cancel, "ID...\n--batch NAME\n--all [--pool NAME]", "Cancel jobs", .options = CANCEL,
     .words = WORDS_JOBS},
    {"retry", "restart", verb_retry, "ID...\n--batch NAME", "Run ended jobs again", .options = RETRY,
     .words = WORDS_JOBS},
    {"signal", NULL, verb_signal, "SIGNAL ID", "Send a signal to a running job", .options = NULL},
    {"clean", NULL, verb_clean, "[OPTIONS]", "Remove ended jobs and their output", .options = CLEAN},
    {"stats", NULL, verb_stats, "[--pool NAME | --prometheus]", "Count workers and jobs", .options = STATS},
    {"top", NULL, verb_top, "", "Watch and control pools, jobs and schedules in the terminal", .options = NULL},
    {"web", NULL, verb_web, "[--port N]", "The same in a browser: serve a page, and print its URL", .options = WEB},
    {"events", NULL, verb_events, "[--pool NAME]", "Print a line of JSON for each change of a job", .options = BY_POOL},
    {"pool list", NULL, verb_pool_list, "", "List the pools", .options = NULL},
    {"pool show", NULL, verb_pool_show, "[POOL]", "Show a pool's counts and settings", .words = WORDS_POOL},
    {"pool set", NULL, verb_pool_set, "[POOL] KEY=VALUE...", "Change a pool's settings, or make a pool",
     .words = WORDS_POOL, .autostart = AUTOSTART_ALWAYS},
    {"pool reset", NULL, verb_pool_control, "[POOL]", "Undo what pool set changed", .words = WORDS_POOL,
     .op = "pool.reset"},
    {"pool pause", NULL, verb_pool_control, "[POOL]", "Start no more of its jobs", .words = WORDS_POOL,
     .op = "pool.pause"},
    {"pool resume", NULL, verb_pool_control, "[POOL]", "End a pause", .words = WORDS_POOL, .op = "pool.resume"},
    {"pool prestart", NULL, verb_pool_control, "[POOL]", "Start its core workers now", .words = WORDS_POOL,
     .op = "pool.prestart"},
    {"pool shutdown", NULL, verb_pool_control, "[POOL] [--now]", "Refuse new jobs, and finish the queue",
     .options = POOL_SHUTDOWN, .words = WORDS_POOL, .op = "pool.shutdown"},
    {"pool start", NULL, verb_pool_control, "[POOL]", "Open a pool that was shut down", .words = WORDS_POOL,
     .op = "pool.start"},
    {"pool delete", NULL, verb_pool_control, "POOL", "Remove a pool that has no unfinished jobs", .words = WORDS_POOL,
     .op = "pool.delete", .needs_word = true},
    {"schedule add", NULL, verb_schedule_add,
     "NAME (--cron EXPR [--tz ZONE] | --fixed-rate D | --fixed-delay D) [OPTIONS] COMMAND", "Run a job again and again",
     .options = SUBMIT, true, true, true},
    {"schedule list", NULL, verb_schedule_list, "", "List schedules, with their next run and last result",
     .options = NULL},
    {"schedule show", NULL, verb_schedule_show, "NAME", "Show a schedule and its recent runs", .words = WORDS_SCHEDULE},
    {"schedule pause", NULL, verb_schedule_control, "NAME", "Stop it from firing", .words = WORDS_SCHEDULE,
     .op = "schedule.pause"},
    {"schedule resume", NULL, verb_schedule_control, "NAME", "Let it fire again", .words = WORDS_SCHEDULE,
     .op = "schedule.resume"},
    {"schedule run", NULL, verb_schedule_control, "NAME", "Fire it now, and print the job's id",
     .words = WORDS_SCHEDULE, .op = "schedule.run"},
    {"schedule remove", NULL, verb_schedule_control, "NAME", "Remove it; its jobs stay", .words = WORDS_SCHEDULE,
     .op = "schedule.remove"},
    {"node list", NULL, verb_node_list, "", "List a cluster's nodes, with their load and last heartbeat",
     .options = NULL},
    {"node drain", NULL, verb_node_control, "[NODE]", "Give a node no more jobs", .words = WORDS_NODE,
     .op = "node.drain"},
    {"node resume", NULL, verb_node_control, "[NODE]", "End a drain", .words = WORDS_NODE, .op = "node.resume"},
    {"node remove", NULL, verb_node_control, "NODE", "Forget a node that is gone", .words = WORDS_NODE,
     .op = "node.remove", .needs_word = true},
    {"crontab", NULL, verb_crontab, "[-u USER] (FILE | - | -l | -e | -r | -n FILE)",
     "Replace, print, edit or remove your crontab", .options = CRONTAB, .words = WORDS_FILES,
     .autostart = AUTOSTART_ALWAYS},
    {"cron next", NULL, verb_cron_next, "EXPR [--tz ZONE] [--from TIME] [-n COUNT]", "Print when an expression is due",
     .options = CRON_NEXT},
    {"cron check", NULL, verb_cron_check, "[--system] (FILE | FOLDER)...", "Check crontabs and list their jobs",
     .options = CRON_CHECK, .words = WORDS_FILES},
    {"reload", NULL, verb_reload, "", "Have the daemon read its config file again", .options = NULL},
    {"shutdown", NULL, verb_shutdown, "[--now]", "Stop the daemon once its running jobs have ended",
     .options = SHUTDOWN, .autostart = AUTOSTART_NEVER},
    {"backup", NULL, verb_backup, "FILE", "Copy the daemon's database", .words = WORDS_FILES},
    {0},
};

const verb *verbs_find(invocation *command, char ***arguments) {
    char name[80];
    command->typed_name = *(*arguments)++;
    size_t length = strlen(command->typed_name);
    bool is_group = false;
    for (const verb *each = VERBS; each->name; each++)
        is_group = is_group || (strncmp(each->name, command->typed_name, length) == 0 && each->name[length] == ' ');
    if (is_group && !*(*arguments = options_parse(command, *arguments)))
        return NULL;
    snprintf(name, sizeof name, "%s%s%s", command->typed_name, is_group ? " " : "", is_group ? *(*arguments)++ : "");
    for (const verb *each = VERBS; each->name; each++)
        if (strcmp(each->name, name) == 0 || (each->alias && strcmp(each->alias, name) == 0))
            return each;
    text_suggestion suggestion = {.word = name};
    for (const verb *each = VERBS; each->name; each++)
        text_suggest(&suggestion, each->name);
    usage_error(command, "unknown verb \"%s\"; the nearest is \"%s\"", name, suggestion.nearest);
}
