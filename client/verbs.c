#include "client/verbs.h"

#include "proto/base/memory.h"
#include "proto/base/text.h"

#define CLEAN_ENV                                                                                                      \
    { "clean-env", NULL, "leave your environment out", 0 }
#define OF_POOL                                                                                                        \
    { "pool", "NAME", "only this pool's", 0 }
#define NEEDS                                                                                                          \
    {"cpus", "N", "start once it can have so many CPUs; two decimals may follow", 0},                                  \
        {"memory", "SIZE", "likewise for memory, such as 16G", 0}, {                                                   \
        "gpus", "N", "likewise for GPUs; jobs with 0.5 share one, and 0 hides them all", 0                             \
    }

#define BATCH_LIMITS                                                                                                   \
    {"max-running", "N", "run at most N jobs of the batch at once", 'j'}, {"jobs", "N", "the same", 0}, {              \
        "stagger", "DURATION", "leave this long between two starts", 0                                                 \
    }

static const option SUBMIT[] = {{"batch", "NAME", "add it to this batch", 0}, NEEDS, CLEAN_ENV, {0}};
static const option SCHEDULE_ADD[] = {
    {"replace", NULL, "change it if it exists, and keep its runs and its pause", 0}, NEEDS, CLEAN_ENV, {0}};
#define WHOSE                                                                                                          \
    { "user", "NAME", "this user's, where several have that name", 0 }
static const option OF_SCHEDULE[] = {WHOSE, {0}};
static const option SCHEDULE_LIST[] = {{"within", "DURATION", "only those that are due so soon, by time", 0}, {0}};
static const option SCHEDULE_RUN[] = {{"wait", NULL, "pass on its output, and exit as it did", 0}, WHOSE, {0}};
static const option SCHEDULE_LOGS[] = {
    {"failed", NULL, "of its last run that did not succeed", 0},
    {"follow", NULL, "of its newest run, until that has ended", 'f'},
    {"lines", "N", "only the last N lines of each stream", 'n'},
    WHOSE,
    {0},
};
static const option BATCH[] = {
    {"batch", "NAME", "its name, for list, wait, cancel and retry (default: a new one)", 0},
    {"wait", NULL, "wait for the jobs, with a progress bar and a summary of failures", 0},
    {"print", NULL, "wait, and write each job's output whole, in input order", 0},
    {"tag", NULL, "the same, with the job's values at the start of each line", 0},
    {"fail-fast", NULL, "wait, and cancel the rest at the first failure", 0},
    BATCH_LIMITS,
    {"dry-run", NULL, "only print the commands", 0},
    {"resume", NULL, "add only the jobs that --batch lacks, and retry those that did not succeed", 0},
    {"jsonl", NULL, "each line is a job as a JSON object", 0},
    {"shell", "TEXT", "a shell command for each value; the value is quoted for you", 0},
    {"null", NULL, "values end with a NUL, as from find -print0", '0'},
    {"csv", "FILE", "a job for each row; the header gives the columns their {NAME}", 0},
    {"colsep", "C", "the character between columns, in --csv or in plain values", 0},
    {"link", NULL, "take the lists side by side, and not in every combination", 0},
    {"max-args", "N", "put up to N values in one job; with 0, no value is appended", 'n'},
    NEEDS,
    CLEAN_ENV,
    {0},
};
static const option NODE_DRAIN[] = {{"wait", NULL, "return once its last job has ended", 0}, {0}};
static const option SET[] = {
    {"to-pool", "NAME", "move them to this pool", 0},
    {"rename", "NAME", "give them this name", 0},
    BATCH_LIMITS,
    {"fail-fast", NULL, "cancel the rest of the batch at its next failure", 0},
    {"no-fail-fast", NULL, "undo that", 0},
    NEEDS,
    {0},
};
static const option WAIT[] = {
    {"all", NULL, "all your jobs that are unfinished now", 0},
    {"timeout", "DURATION", "give up waiting after this long", 0},
    {0},
};
static const option LOGS[] = {
    {"follow", NULL, "go on until the jobs have ended; with a filter, also with later ones", 'f'},
    {"lines", "N", "only the last N lines of each stream", 'n'},
    {"tag", NULL, "start each line with its job's name or id", 0},
    {"attempt", "N", "this attempt's output (default: the latest)", 0},
    {0},
};
static const option LIST[] = {
    {"limit", "N", "the newest N (default: 100)", 'n'},
    {"all", NULL, "no limit", 0},
    {"before", "ID", "only jobs older than this one", 0},
    {"quiet", NULL, "print only the ids, by default of all that match", 'q'},
    {0},
};
static const option QUEUE[] = {
    {"limit", "N", "the first N (default: 100)", 'n'},
    {"all", NULL, "as many as one reply holds", 0},
    {0},
};
static const option BATCHES[] = {{"limit", "N", "the newest N (default: 20)", 'n'}, {0}};
static const option SHOW[] = {{"env", NULL, "add its environment", 0}, {"stdin", NULL, "add its input", 0}, {0}};
static const option ALL[] = {{"all", NULL, "all your unfinished jobs", 0}, {0}};
static const option CLEAN[] = {{"older-than", "DURATION", "only jobs that ended this long ago", 0}, {0}};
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
    {"submit", "add", verb_submit, COMMAND_FORMS, "Queue a job and print its id",
     .example = "jobctl submit --name nap 'sleep 600'", .options = SUBMIT, true, true, .heading = "Run jobs"},
    {"run", NULL, verb_run, COMMAND_FORMS, "Run a job, pass on its output, and exit as it did",
     .example = "jobctl run --timeout 1m -- echo hello", .options = SUBMIT, true, true},
    {"batch", NULL, verb_batch,
     "[OPTIONS] [--jsonl] [FILE]\n[OPTIONS] -- PROGRAM [ARGUMENT...] {} [::: VALUE...]... [:::: FILE...]\n"
     "[OPTIONS] --shell 'TEXT {}' [::: VALUE...]... [:::: FILE...]",
     "Queue a job for each line, or for each value or combination in place of {}, {.}, {/}, {1} or {NAME}",
     .example = "seq 3 | jobctl batch --batch squares --shell 'expr {} \\* {}'", .options = BATCH, true,
     .takes_sources = true},
    {"wait", NULL, verb_wait, "JOBS\n--all", "Wait for jobs to end", .example = "jobctl wait --batch squares",
     .options = WAIT, .words = WORDS_JOBS},
    {"list", "status", verb_list, "[JOBS] [OPTIONS]", "List jobs",
     .example = "jobctl list --grep sleep --since yesterday", .options = LIST, .words = WORDS_JOBS,
     .heading = "Look at jobs"},
    {"logs", "log", verb_logs, "[JOBS] [OPTIONS]", "Write jobs' output; by default that of your last",
     .example = "jobctl logs --batch squares --tag -n 20", .options = LOGS, .words = WORDS_JOBS},
    {"follow", NULL, verb_follow, "[JOBS] [OPTIONS]", "The same as logs -f", .example = "jobctl follow last",
     .options = LOGS, .words = WORDS_JOBS},
    {"show", NULL, verb_show, "[ID]", "Show all about one job; by default your last", .example = "jobctl show 1",
     .options = SHOW, .words = WORDS_JOB},
    {"queue", NULL, verb_queue, "[JOBS] [OPTIONS]", "Show what runs, what is next, and why it waits",
     .example = "jobctl queue", .options = QUEUE, .words = WORDS_JOBS},
    {"batches", NULL, verb_batches, "[-n N]", "List batches with their progress", .example = "jobctl batches",
     .options = BATCHES},
    {"pause", NULL, verb_pause, "JOBS\n--all", "Hold jobs back, or freeze those that run",
     .example = "jobctl pause --name nap", .options = ALL, .words = WORDS_JOBS, .heading = "Steer jobs"},
    {"resume", NULL, verb_resume, "JOBS\n--all", "Let paused jobs go on", .example = "jobctl resume 1", .options = ALL,
     .words = WORDS_JOBS},
    {"signal", NULL, verb_signal, "SIGNAL ID", "Send a signal to a running job", .example = "jobctl signal CONT 1"},
    {"cancel", "kill", verb_cancel, "JOBS\n--all", "Cancel jobs", .example = "jobctl cancel 1,3-5", .options = ALL,
     .words = WORDS_JOBS},
    {"set", NULL, verb_set,
     "JOBS [OPTIONS] [-- 'SHELL TEXT']\nJOBS [OPTIONS] -- PROGRAM ARGUMENT...\n--batch NAME [-j N] [--stagger "
     "DURATION] [--fail-fast]",
     "Change jobs that are not running, or a batch; an empty value restores a default",
     .example = "jobctl set 2 --timeout 5m -- echo 'hello again'", .options = SET, .sets_fields = true,
     .words = WORDS_JOBS},
    {"edit", NULL, verb_edit, "ID", "Change a job's command in $VISUAL or $EDITOR", .example = "jobctl edit 2",
     .words = WORDS_JOB},
    {"retry", "restart", verb_retry, "JOBS", "Run ended jobs again; with a filter, those that did not succeed",
     .example = "jobctl retry 2", .words = WORDS_JOBS},
    {"first", NULL, verb_first, "JOBS", "Move jobs ahead of your others of the same priority",
     .example = "jobctl first --batch squares", .words = WORDS_JOBS},
    {"clean", NULL, verb_clean, "[JOBS] [OPTIONS]", "Remove ended jobs and their output",
     .example = "jobctl clean --state succeeded --older-than 7d", .options = CLEAN, .words = WORDS_JOBS},
    {"top", NULL, verb_top, "", "Watch and control pools, jobs and schedules in the terminal", .example = "jobctl top",
     .heading = "Watch the daemon"},
    {"web", NULL, verb_web, "[--port N]", "The same in a browser: serve a page, and print its URL",
     .example = "jobctl web", .options = WEB},
    {"resources", NULL, verb_resources, "", "Show the machine's CPUs, memory and GPUs, and who has them",
     .example = "jobctl resources", .autostart = AUTOSTART_ALWAYS},
    {"stats", NULL, verb_stats, "[--pool NAME | --prometheus]", "Count workers and jobs",
     .example = "jobctl stats --pool default", .options = STATS},
    {"events", NULL, verb_events, "[--pool NAME]", "Print a line of JSON for each change of a job",
     .example = "jobctl events", .options = BY_POOL},
    {"notify", NULL, verb_notify, "TARGET", "Send a trial notice to mailto:ADDRESS, a URL, run:COMMAND or a notifier",
     .example = "jobctl notify 'run:echo $JOBD_SUBJECT'", .autostart = AUTOSTART_ALWAYS, .sends_secrets = true},
    {"schedule add", NULL, verb_schedule_add,
     "NAME (--cron EXPR [--tz ZONE] | --fixed-rate D | --fixed-delay D) [OPTIONS] COMMAND", "Run a job again and again",
     .example = "jobctl schedule add nightly --cron '30 2 * * *' 'df -h'", .options = SCHEDULE_ADD, true, true, true,
     .heading = "Schedules"},
    {"schedule list", NULL, verb_schedule_list, "[--within DURATION]",
     "List schedules, with their next run and last result", .example = "jobctl schedule list --within 1h",
     .options = SCHEDULE_LIST},
    {"schedule show", NULL, verb_schedule_show, "NAME", "Show a schedule, its recent runs and how long they take",
     .example = "jobctl schedule show nightly", .options = OF_SCHEDULE, .words = WORDS_SCHEDULE},
    {"schedule pause", NULL, verb_schedule_control, "NAME", "Stop it from firing",
     .example = "jobctl schedule pause nightly", .options = OF_SCHEDULE, .words = WORDS_SCHEDULE,
     .op = "schedule.pause"},
    {"schedule resume", NULL, verb_schedule_control, "NAME", "Let it fire again",
     .example = "jobctl schedule resume nightly", .options = OF_SCHEDULE, .words = WORDS_SCHEDULE,
     .op = "schedule.resume"},
    {"schedule run", NULL, verb_schedule_run, "[--wait] NAME", "Fire it now, and print the job's id",
     .example = "jobctl schedule run --wait nightly", .options = SCHEDULE_RUN, .words = WORDS_SCHEDULE},
    {"schedule logs", NULL, verb_schedule_logs, "[OPTIONS] NAME", "Write the output of its last run",
     .example = "jobctl schedule logs night", .options = SCHEDULE_LOGS, .words = WORDS_SCHEDULE},
    {"schedule remove", NULL, verb_schedule_control, "NAME", "Remove it; its jobs stay",
     .example = "jobctl schedule remove nightly", .options = OF_SCHEDULE, .words = WORDS_SCHEDULE,
     .op = "schedule.remove"},
    {"crontab", NULL, verb_crontab, "[-u USER] (FILE | - | -l | -e | -r | -n FILE)",
     "Replace, print, edit or remove your crontab", .example = "echo '@daily df -h' | tee my.cron | jobctl crontab -",
     .options = CRONTAB, .words = WORDS_FILES, .autostart = AUTOSTART_ALWAYS, .sends_secrets = true},
    {"cron next", NULL, verb_cron_next, "EXPR [--tz ZONE] [--from TIME] [-n COUNT]", "Print when an expression is due",
     .example = "jobctl cron next '0 9 * * mon-fri'", .options = CRON_NEXT},
    {"cron check", NULL, verb_cron_check, "[--system] (FILE | FOLDER)...", "Check crontabs and list their jobs",
     .example = "jobctl cron check my.cron", .options = CRON_CHECK, .words = WORDS_FILES},
    {"pool list", NULL, verb_pool_list, "", "List the pools", .example = "jobctl pool list", .heading = "Pools"},
    {"pool show", NULL, verb_pool_show, "[POOL]", "Show a pool's counts and settings",
     .example = "jobctl pool show default", .words = WORDS_POOL},
    {"pool set", NULL, verb_pool_set, "[POOL] KEY=VALUE...", "Change a pool's settings, or make a pool",
     .example = "jobctl pool set io size=4 nice=10", .words = WORDS_POOL, .autostart = AUTOSTART_ALWAYS},
    {"pool reset", NULL, verb_pool_control, "[POOL]", "Undo what pool set changed",
     .example = "jobctl pool reset default", .words = WORDS_POOL, .op = "pool.reset"},
    {"pool pause", NULL, verb_pool_control, "[POOL]", "Start no more of its jobs", .example = "jobctl pool pause io",
     .words = WORDS_POOL, .op = "pool.pause"},
    {"pool resume", NULL, verb_pool_control, "[POOL]", "End a pause", .example = "jobctl pool resume io",
     .words = WORDS_POOL, .op = "pool.resume"},
    {"pool prestart", NULL, verb_pool_control, "[POOL]", "Start its core workers now",
     .example = "jobctl pool prestart io", .words = WORDS_POOL, .op = "pool.prestart"},
    {"pool shutdown", NULL, verb_pool_control, "[POOL] [--now]", "Refuse new jobs, and finish the queue",
     .example = "jobctl pool shutdown io --now", .options = POOL_SHUTDOWN, .words = WORDS_POOL, .op = "pool.shutdown"},
    {"pool start", NULL, verb_pool_control, "[POOL]", "Open a pool that was shut down",
     .example = "jobctl pool start io", .words = WORDS_POOL, .op = "pool.start"},
    {"pool delete", NULL, verb_pool_control, "POOL", "Remove a pool that has no unfinished jobs",
     .example = "jobctl pool delete io", .words = WORDS_POOL, .op = "pool.delete", .needs_word = true},
    {"node list", NULL, verb_node_list, "", "List a cluster's nodes, with their labels and load",
     .example = "jobctl --cluster node list", .heading = "Several hosts"},
    {"node drain", NULL, verb_node_control, "[--wait] [NODE]", "Give a node no more jobs",
     .example = "jobctl --cluster node drain --wait alpha", .options = NODE_DRAIN, .words = WORDS_NODE,
     .op = "node.drain"},
    {"node resume", NULL, verb_node_control, "[NODE]", "End a drain", .example = "jobctl --cluster node resume alpha",
     .words = WORDS_NODE, .op = "node.resume"},
    {"node remove", NULL, verb_node_control, "NODE", "Forget a node that is gone",
     .example = "jobctl --cluster node remove beta", .words = WORDS_NODE, .op = "node.remove", .needs_word = true},
    {"reload", NULL, verb_reload, "", "Have the daemon read its config file again", .example = "jobctl reload",
     .heading = "The daemon itself"},
    {"health", NULL, verb_health, "", "Exit with 0 if the daemon answers, and can store and start jobs",
     .example = "jobctl health", .autostart = AUTOSTART_NEVER},
    {"backup", NULL, verb_backup, "FILE", "Copy the daemon's database", .example = "jobctl backup jobd-backup.db",
     .words = WORDS_FILES},
    {"shutdown", NULL, verb_shutdown, "[--now]", "Stop the daemon once its running jobs have ended",
     .example = "jobctl shutdown --now", .options = SHUTDOWN, .autostart = AUTOSTART_NEVER},
    {0},
};

/* What people type who come from pueue, task-spooler, Slurm, at or a shell. */
static const char *advice_for(const char *word) {
    static const char *const advice[][2] = {
        {" rm remove del delete atrm ", "`cancel` ends a job, and `clean` removes an ended one"},
        {" stop abort scancel qdel ", "`cancel` ends a job, and `pause` freezes it"},
        {" reset ", "`cancel --all` and then `clean` remove all your jobs"},
        {" stash hold suspend freeze ", "`pause` holds a job back"},
        {" start enqueue release unpause continue ", "`resume` lets a paused job go on"},
        {" switch urgent bump ", "`first` moves a job ahead"},
        {" parallel slots ", "`pool set size=N` says how many jobs run at once, and `batch` runs many"},
        {" group groups pools ", "`pool list` shows the pools, and `pool set NAME size=N` makes one"},
        {" update modify change scontrol ", "`set` changes a job"},
        {" ls ps jobs sacct atq ", "`list` shows the jobs"},
        {" squeue qstat ", "`queue` shows what runs and what is next"},
        {" sbatch qsub ", "`submit` queues a job"},
        {" srun exec ", "`run` runs a job and waits for it"},
        {" cat tail output ", "`logs` writes a job's output"},
        {" info inspect get ", "`show` tells all about a job"},
        {" rerun requeue ", "`retry` runs a job again"},
    };
    char spaced[84];
    snprintf(spaced, sizeof spaced, " %s ", word);
    for (size_t i = 0; i < COUNT_OF(advice); i++)
        if (strstr(advice[i][0], spaced))
            return advice[i][1];
    return NULL;
}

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
    if (advice_for(name))
        usage_error(command, "unknown verb \"%s\"; %s", name, advice_for(name));
    text_suggestion suggestion = {.word = name};
    for (const verb *each = VERBS; each->name; each++)
        text_suggest(&suggestion, each->name);
    usage_error(command, "unknown verb \"%s\"%s", name, text_suggestion_hint(&suggestion, "\"", "\"").text);
}
