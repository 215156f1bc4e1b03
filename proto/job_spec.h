/* A job as a user asks for it. Use it with JOB_FIELDS and the functions of field.h. */
#pragma once

#include "proto/field.h"
#include "proto/notify.h"

#define DEFAULT_POOL "default"
#define DEFAULT_INTERPRETER "/bin/sh"
#define CLUSTER_KEY_PREFIX "cluster:" /* of the jobs that a cluster's agent hands to its daemon */
#define LONGEST_LABEL 4096
#define LONGEST_NODE_LABEL 255
#define MOST_JOBS_IN_A_REQUEST 100000
#define MOST_PARENTS_IN_A_REQUEST 300000
#define MOST_TEXT_IN_A_REQUEST (64 * MIB)

enum { LEFTOVERS_KILL, LEFTOVERS_KEEP };

typedef struct {
    buffer command;
    buffer argv;
    buffer interpreter;
    buffer pool;
    buffer name;
    buffer cwd;
    buffer env;
    buffer input;
    buffer after;
    buffer after_any;
    buffer after_failure;
    buffer key;
    buffer unique;
    buffer user;
    buffer needs;
    buffer locks;
    buffer env_file;
    buffer on;
    buffer cluster_job; /* a JSON object: the job of the cluster that this one is an attempt of */
    notify_settings notify;
    int64_t umask;
    int64_t priority;
    int64_t timeout;
    int64_t kill_grace;
    int64_t retries;
    int64_t retry_delay;
    int64_t delay;
    int64_t at;
    int64_t output_limit;
    int64_t leftovers;
    int64_t paused;
    int64_t merge_output;
    int64_t each_node;
} job_spec;

/* A field's column, default, option, help, line in `jobctl show` and way through a cluster all follow from its row. */
extern const field JOB_FIELDS[];

/* Any thread. */
const job_spec *job_spec_defaults(void);

/* The job with a batch's defaults filled in. It points into both, and is not freed. The environments stay apart, so
 * that the shared one is held once: the result has only the job's own. */
job_spec job_spec_with_defaults(const job_spec *own, const job_spec *defaults);

/* Checks the rules that span fields. */
bool job_spec_check(const job_spec *self, problem *why);

/* Of a node, or in `on`: KEY=VALUE. */
bool job_spec_check_label(const char *label, problem *why);

/* Fails, with its name, for a field that means something only to a cluster. Any other name passes. */
bool job_spec_check_name_for_daemon(const char *name, problem *why);
/* The same for the members that are set. It also checks `clusterJob`, which only the daemon's owner may give. */
bool job_spec_check_for_daemon(const job_spec *self, bool is_for_owner, problem *why);

/* A new object, or NULL if it has no valid `clusterJob`. */
json_t *job_spec_cluster_job(const job_spec *self);

/* Reads the jobs of one request, within its limits. The rest starts as zero. */
typedef struct {
    const job_spec *defaults;
    bool is_for_owner;
    size_t text_size; /* of all jobs, with the defaults filled in */
    size_t parent_count;
    size_t target_count;
} job_reader;

/* The caller frees `own`, also after a failure. `whole` is from job_spec_with_defaults. */
bool job_reader_next(job_reader *self, const json_t *fields, job_spec *own, job_spec *whole, problem *why);

const char *job_spec_pool(const job_spec *self);

/* The three ways to depend on a job, as bits. The numbers are stored. */
typedef enum { AFTER_SUCCESS = 1, AFTER_ANY = 2, AFTER_FAILURE = 4 } after_kind;
#define EACH_AFTER_KIND(kind) for (after_kind kind = AFTER_SUCCESS; (kind) <= AFTER_FAILURE; (kind) *= 2)

const field *job_spec_after_field(after_kind kind);
const int64_t *job_spec_after(const job_spec *self, after_kind kind, size_t *count);
/* The ids in all three. */
static inline size_t job_spec_parent_count(const job_spec *self) {
    return (self->after.size + self->after_any.size + self->after_failure.size) / sizeof(int64_t);
}

/* Appends the words to execute: `argv`, or the interpreter with `command`. */
void job_spec_add_program(const job_spec *self, buffer *words);

/* For a job as replies have it: the one node that its `on` names, or NULL. */
const char *job_spec_only_node(const json_t *job);
