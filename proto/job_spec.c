#include "proto/job_spec.h"

#include "proto/base/environment.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/needs.h"

#include <ctype.h>
#include <limits.h>
#include <pthread.h>

static const char *const LEFTOVERS[] = {"kill", "keep", NULL};

#define AT(member) offsetof(job_spec, member)
#define FOR_NODE .in_cluster = CLUSTER_NODE
#define FOR_QUEUE .in_cluster = CLUSTER_QUEUE
#define FOR_BOTH .in_cluster = (CLUSTER_QUEUE | CLUSTER_NODE)
#define UNLISTED .is_unlisted = true
const field JOB_FIELDS[] = {
    {"command", FIELD_TEXT, AT(command), 1, LONGEST_ARGUMENT, .column = "command", FOR_NODE, UNLISTED},
    {"argv", FIELD_WORDS, AT(argv), 0, LONGEST_ARGUMENT, .column = "argv", FOR_NODE, UNLISTED},
    {"interpreter", FIELD_TEXT, AT(interpreter), 1, PATH_MAX - 1, .column = "interpreter", FOR_NODE,
     .help = "the shell for the command, such as /bin/bash (default: the pool's)"},
    {"pool", FIELD_NAME, AT(pool), .usual = DEFAULT_POOL, FOR_BOTH, .help = "the pool to run in"},
    {"name", FIELD_TEXT, AT(name), 0, LONGEST_LABEL, .column = "name", FOR_BOTH, .help = "a label to find the job by"},
    {"cwd", FIELD_TEXT, AT(cwd), 1, PATH_MAX - 1, .column = "cwd", FOR_NODE,
     .help = "the directory to run in (default: this one)"},
    {"umask", FIELD_UMASK, AT(umask), 0, 0777, .column = "umask", FOR_NODE, UNLISTED,
     .help = "the file mode mask (default: yours)"},
    {"env", FIELD_ENVIRONMENT, AT(env), FOR_NODE, UNLISTED, .help = "set a variable; may be repeated"},
    {"envFile", FIELD_TEXT, AT(env_file), 1, PATH_MAX - 1, .column = "env_file", FOR_NODE, .value_name = "FILE",
     .help = "read variables from this file at each start, and store none of them"},
    {"stdin", FIELD_DATA, AT(input), 0, LONGEST_REQUEST, FOR_NODE, UNLISTED,
     .help = "give the job this file as input; - is your input"},
    {"priority", FIELD_INTEGER, AT(priority), -100, 100, .usual = "0", .column = "priority", FOR_BOTH,
     .help = "-100 to 100; higher starts first"},
    {"needs", FIELD_NEEDS, AT(needs), .column = "needs", FOR_BOTH, .help = "so much of a resource; may be repeated"},
    {"locks", FIELD_LABELS, AT(locks), 1, 255, .column = "locks", .option = "lock", FOR_QUEUE,
     .help = "never run beside another job of yours with this lock; may be repeated"},
    {"on", FIELD_LABELS, AT(on), 1, LONGEST_NODE_LABEL, FOR_QUEUE, .check_label = job_spec_check_label,
     .value_name = "KEY=VALUE", .help = "in a cluster: only on a node with this label, or node=NAME; may be repeated"},
    {"eachNode", FIELD_BOOLEAN, AT(each_node), FOR_QUEUE,
     .help = "in a cluster: one job for each live node that matches"},
    {"timeout", FIELD_DURATION, AT(timeout), 1, LONGEST_DURATION_MS, .may_be_unbounded = true, .column = "timeout",
     FOR_NODE, .help = "stop an attempt that runs longer"},
    {"killGrace", FIELD_DURATION, AT(kill_grace), .usual = "10s", .column = "kill_grace", FOR_NODE, UNLISTED,
     .help = "the time from TERM to KILL"},
    {"retries", FIELD_INTEGER, AT(retries), 0, 1000000, .usual = "0", .column = "retries", FOR_QUEUE,
     .help = "further attempts after a failure"},
    {"retryDelay", FIELD_DURATION, AT(retry_delay), .usual = "1s", .column = "retry_delay", FOR_QUEUE, UNLISTED,
     .help = "the wait before a retry; it doubles"},
    {"delay", FIELD_DURATION, AT(delay), .column = "delay", FOR_QUEUE, UNLISTED,
     .help = "start no sooner than this long from now"},
    {"at", FIELD_TIME, AT(at), .column = "at", FOR_QUEUE, UNLISTED,
     .help = "start no sooner than this: such as 09:00, \"tomorrow 9:00\" or \"2027-03-28 09:00\""},
    {"after", FIELD_IDS, AT(after), 0, MOST_JOBS_IN_A_REQUEST, FOR_QUEUE,
     .help = "start once these jobs have succeeded"},
    {"afterAny", FIELD_IDS, AT(after_any), 0, MOST_JOBS_IN_A_REQUEST, FOR_QUEUE,
     .help = "start once these jobs have ended, in any way"},
    {"afterFailure", FIELD_IDS, AT(after_failure), 0, MOST_JOBS_IN_A_REQUEST, FOR_QUEUE,
     .help = "start once these jobs have ended, if one did not succeed"},
    {"paused", FIELD_BOOLEAN, AT(paused), FOR_QUEUE, .help = "do not start before `jobctl resume`"},
    {"key", FIELD_TEXT, AT(key), 1, LONGEST_LABEL, .column = "key", FOR_QUEUE,
     .help = "make no job if one with this key is kept"},
    {"unique", FIELD_TEXT, AT(unique), 1, LONGEST_LABEL, .column = "unique_value", FOR_QUEUE,
     .help = "make no job if one with this value is unfinished"},
    {"outputLimit", FIELD_SIZE, AT(output_limit), 0, LARGEST_SIZE, .may_be_unbounded = true, .usual = "1GiB",
     .column = "output_limit", FOR_NODE, UNLISTED, .help = "keep this much of each stream: head and tail"},
    {"mergeOutput", FIELD_BOOLEAN, AT(merge_output), .column = "merge_output", FOR_NODE,
     .help = "keep stderr within stdout, in order"},
    {"leftovers", FIELD_CHOICE, AT(leftovers), .choices = LEFTOVERS, .usual = "kill", .column = "leftovers", FOR_NODE,
     UNLISTED, .help = "what happens to background processes at the end"},
    NOTIFY_FIELD_ROWS(AT(notify)),
    {"user", FIELD_TEXT, AT(user), 1, 255, .column = "user", FOR_BOTH, .help = "run as this user (root only)"},
    {"clusterJob", FIELD_TEXT, AT(cluster_job), 1, MIB, .column = "cluster_job", UNLISTED},
    {0},
};

static job_spec usual;

static void read_defaults(void) {
    fields_init_with_defaults(JOB_FIELDS, &usual);
}

const job_spec *job_spec_defaults(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_defaults);
    return &usual;
}

job_spec job_spec_with_defaults(const job_spec *own, const job_spec *defaults) {
    job_spec whole = *own;
    fields_borrow_missing(JOB_FIELDS, &whole, defaults);
    whole.env = own->env;
    if (own->command.data || own->argv.data) {
        whole.command = own->command;
        whole.argv = own->argv;
    }
    if (own->argv.data)
        whole.interpreter = own->interpreter;
    if (own->delay != UNSET || own->at != UNSET) {
        whole.delay = own->delay;
        whole.at = own->at;
    }
    return whole;
}

bool job_spec_check(const job_spec *self, problem *why) {
    if (!self->command.data == !self->argv.data)
        return FAIL_BAD(why, "a job needs exactly one of command and argv");
    if (self->command.data && !self->command.data[strspn(self->command.data, " \t\r\n")])
        return FAIL_BAD(why, "command: must not be empty");
    if (self->interpreter.data && self->argv.data)
        return FAIL_BAD(why, "interpreter: it is for shell text, and argv goes through no shell");
    if (self->delay != UNSET && self->at != UNSET)
        return FAIL_BAD(why, "give either delay or at, not both");
    if (self->cwd.data && *self->cwd.data != '/')
        return FAIL_BAD(why, "cwd: must be an absolute path, not \"%.80s\"", self->cwd.data);
    return true;
}

bool job_spec_check_label(const char *label, problem *why) {
    size_t length = strlen(label);
    size_t key_length = strcspn(label, "=");
    bool is_plain = text_is_plain(label, length);
    for (const char *letter = label; *letter; letter++)
        is_plain = is_plain && !iscntrl((unsigned char)*letter);
    if (!is_plain)
        return FAIL_BAD(why, "a label must be UTF-8 without control characters");
    if (length > LONGEST_NODE_LABEL)
        return FAIL(why, PROBLEM_TOO_LARGE, "a label has %zu bytes, and the limit is %d", length, LONGEST_NODE_LABEL);
    return (key_length && key_length + 1 < length) ||
           FAIL_BAD(why, "a label must be KEY=VALUE, such as gpu=a100, not \"%.80s\"", label);
}

bool job_spec_check_name_for_daemon(const char *name, problem *why) {
    return (strcmp(name, "on") != 0 && strcmp(name, "eachNode") != 0) ||
           FAIL_BAD(why, "%s: this field is for a cluster; give the job to `jobctl --cluster`, or leave it out", name);
}

bool job_spec_check_for_daemon(const job_spec *self, bool is_for_owner, problem *why) {
    if (self->on.data || self->each_node != UNSET)
        return job_spec_check_name_for_daemon(self->on.data ? "on" : "eachNode", why);
    if (!self->cluster_job.data)
        return true;
    if (!is_for_owner)
        return FAIL(why, PROBLEM_DENIED, "clusterJob: only the daemon's owner may give this field");
    json_t *object = job_spec_cluster_job(self);
    bool is_valid = object || FAIL_BAD(why, "clusterJob: must be the text of a JSON object");
    json_decref(object);
    return is_valid;
}

json_t *job_spec_cluster_job(const job_spec *self) {
    json_t *value = self->cluster_job.data ? json_loadb(self->cluster_job.data, self->cluster_job.size, 0, NULL) : NULL;
    if (json_is_object(value))
        return value;
    json_decref(value);
    return NULL;
}

bool job_reader_next(job_reader *self, const json_t *fields, job_spec *own, job_spec *whole, problem *why) {
    fields_init(JOB_FIELDS, own);
    if (!fields_parse(JOB_FIELDS, own, fields, "field", why))
        return false;
    if (own->needs.data && self->defaults->needs.size) {
        buffer named = own->needs;
        own->needs = (buffer){0};
        needs_merge(&own->needs, self->defaults->needs.data, named.data);
        buffer_free(&named);
    }
    *whole = job_spec_with_defaults(own, self->defaults);
    if (whole->priority > 0 && !self->is_for_owner)
        return FAIL(why, PROBLEM_DENIED, "only the daemon's owner may give a priority above 0");
    for (const field *each = JOB_FIELDS; each->name; each++)
        if (each->column && !field_is_number(each))
            self->text_size += ((const buffer *)field_member(each, whole))->size;
    self->parent_count += job_spec_parent_count(whole);
    if (self->text_size > MOST_TEXT_IN_A_REQUEST || self->parent_count > MOST_PARENTS_IN_A_REQUEST)
        return FAIL(
            why, PROBLEM_TOO_LARGE,
            "with the defaults filled in, one request's jobs may hold 64 MiB of text and %d ids in after; send several",
            MOST_PARENTS_IN_A_REQUEST);
    self->target_count += notify_count_targets(&whole->notify);
    if (self->target_count > MOST_TARGETS_IN_A_REQUEST)
        return FAIL(why, PROBLEM_TOO_LARGE, "one request's jobs may name %d targets in notify; give it to the batch",
                    MOST_TARGETS_IN_A_REQUEST);
    return job_spec_check(whole, why);
}

const char *job_spec_pool(const job_spec *self) {
    return self->pool.data ? self->pool.data : DEFAULT_POOL;
}

const field *job_spec_after_field(after_kind kind) {
    return field_find(JOB_FIELDS, kind == AFTER_SUCCESS ? "after" : kind == AFTER_ANY ? "afterAny" : "afterFailure");
}

const int64_t *job_spec_after(const job_spec *self, after_kind kind, size_t *count) {
    const buffer *ids = kind == AFTER_SUCCESS ? &self->after
                        : kind == AFTER_ANY   ? &self->after_any
                                              : &self->after_failure;
    *count = ids->size / sizeof(int64_t);
    return (const int64_t *)(const void *)ids->data;
}

void job_spec_add_program(const job_spec *self, buffer *words) {
    if (self->argv.data) {
        buffer_add(words, self->argv.data, self->argv.size);
        return;
    }
    buffer_add_word(words, self->interpreter.data ? self->interpreter.data : DEFAULT_INTERPRETER);
    buffer_add_word(words, "-c");
    /* The shell would take such a command for its own options. */
    if (*self->command.data == '-' || *self->command.data == '+')
        buffer_add_word(words, "--");
    buffer_add_word(words, self->command.data);
}

const char *job_spec_only_node(const json_t *job) {
    static const char prefix[] = "node=";
    const char *node = NULL;
    int count = 0;
    size_t index;
    const json_t *label;
    json_array_foreach (json_object_get(job, "on"), index, label) {
        if (json_is_string(label) && strncmp(json_string_value(label), prefix, sizeof prefix - 1) == 0) {
            node = json_string_value(label) + sizeof prefix - 1;
            count++;
        }
    }
    return count == 1 ? node : NULL;
}
