#include "proto/prometheus.h"

#include "proto/base/histogram.h"
#include "proto/base/units.h"
#include "proto/job_state.h"

typedef struct metric metric;
typedef void sample_writer(buffer *out, const metric *self, const char *labels, const json_t *value);

struct metric {
    const char *name; /* NULL ends a table */
    const char *type;
    const char *figure;
    sample_writer *write;
    const char *help;
    const char *total; /* goes before `figure`: a cluster's sum over its nodes can fall, and a counter must not */
};

static void add_label(buffer *labels, const char *name, const char *value) {
    buffer_format(labels, "%s%s=\"", labels->size ? "," : "", name);
    for (; value && *value; value++) {
        if (*value == '\\' || *value == '"' || *value == '\n')
            buffer_add_text(labels, "\\");
        buffer_add(labels, *value == '\n' ? "n" : value, 1);
    }
    buffer_add_text(labels, "\"");
}

/* `label` and `text` are one more label, or NULL. */
static void add_sample(buffer *out, const metric *self, const char *suffix, const char *labels, const char *label,
                       const char *text, double value) {
    buffer all = {0};
    buffer_add_text(&all, labels);
    if (label)
        add_label(&all, label, text);
    buffer_format(out, "%s%s%s%s%s ", self->name, suffix, all.size ? "{" : "", all.data, all.size ? "}" : "");
    if (value >= (double)UNBOUNDED)
        buffer_add_text(out, "+Inf\n");
    else
        buffer_format(out, "%.15g\n", value);
    buffer_free(&all);
}

/* Also a boolean, a time, or "unbounded". */
static void number(buffer *out, const metric *self, const char *labels, const json_t *value) {
    int64_t time;
    double amount = json_is_boolean(value) ? json_is_true(value) : json_number_value(value);
    if (json_is_string(value))
        amount = units_parse_time(json_string_value(value), &time) ? (double)time / 1000 : (double)UNBOUNDED;
    add_sample(out, self, "", labels, NULL, NULL, amount);
}

static void version(buffer *out, const metric *self, const char *labels, const json_t *value) {
    add_sample(out, self, "", labels, "version", json_string_value(value), 1);
}

static void by_state(buffer *out, const metric *self, const char *labels, const json_t *value) {
    for (int state = JOB_SUCCEEDED; state < JOB_STATE_COUNT; state++)
        add_sample(out, self, "", labels, "state", JOB_STATE_NAMES[state],
                   json_number_value(json_object_get(value, JOB_STATE_NAMES[state])));
}

static void by_resource(buffer *out, const metric *self, const char *labels, const json_t *value) {
    const char *name;
    const json_t *amount;
    json_object_foreach ((json_t *)value, name, amount)
        add_sample(out, self, "", labels, "resource", name, json_number_value(amount));
}

static void which_state(buffer *out, const metric *self, const char *labels, const json_t *value) {
    add_sample(out, self, "", labels, "state", json_string_value(value), 1);
}

static void buckets(buffer *out, const metric *self, const char *labels, const json_t *value) {
    double count = 0;
    for (size_t bucket = 0; bucket <= HISTOGRAM_BOUNDS; bucket++) {
        char bound[32] = "+Inf";
        if (bucket < HISTOGRAM_BOUNDS)
            snprintf(bound, sizeof bound, "%g", HISTOGRAM_UPPER_BOUNDS[bucket]);
        count += json_number_value(json_array_get(json_object_get(value, "counts"), bucket));
        add_sample(out, self, "_bucket", labels, "le", bound, count);
    }
    add_sample(out, self, "_sum", labels, NULL, NULL, json_number_value(json_object_get(value, "sum")));
    add_sample(out, self, "_count", labels, NULL, NULL, count);
}

static const metric OF_DAEMON[] = {
    {"jobd_build_info", "gauge", "version", version, .help = "Always 1, with the version as a label."},
    {"jobd_start_time_seconds", "gauge", "startedAt", number, .help = "When the daemon started."},
    {"jobd_storage_healthy", "gauge", "storageHealthy", number, .help = "1 while jobs can be stored."},
    {"jobd_state_size_bytes", "gauge", "stateBytes", number, .help = "The database, and the output of ended jobs."},
    {"jobd_containment_enabled", "gauge", "containsJobs", number, .help = "1 if jobs are held to their memory."},
    {"jobd_notices_pending", "gauge", "noticesPending", number, .help = "Notices that have yet to arrive."},
    {"jobd_notices_given_up_total", "counter", "noticesGivenUp", number, .help = "Notices that never arrived."},
    {"jobd_commit_duration_seconds", "histogram", "commitTime", buckets,
     .help = "How long commits take, sync included."},
    {0},
};

static const metric OF_POOL[] = {
    {"jobd_pool_size", "gauge", "poolSize", number, .help = "Workers alive."},
    {"jobd_pool_largest_size", "gauge", "largestPoolSize", number, .help = "The most workers at once."},
    {"jobd_pool_core_size", "gauge", "corePoolSize", number, .help = "The setting corePoolSize."},
    {"jobd_pool_maximum_size", "gauge", "maximumPoolSize", number, .help = "The setting maximumPoolSize."},
    {"jobd_pool_queue_capacity", "gauge", "queueCapacity", number, .help = "The setting queueCapacity."},
    {"jobd_pool_paused", "gauge", "paused", number, .help = "1 while the pool is paused."},
    {"jobd_pool_active_jobs", "gauge", "activeCount", number, .help = "Workers with a job."},
    {"jobd_pool_queued_jobs", "gauge", "queueSize", number, .help = "Jobs in the queue."},
    {"jobd_pool_waiting_jobs", "gauge", "waitingCount", number,
     .help = "Jobs that wait for a time, other jobs or room."},
    {"jobd_pool_oldest_queued_seconds", "gauge", "oldestQueuedSeconds", number,
     .help = "How long the oldest job has been in the queue."},
    {"jobd_pool_completed_jobs_total", "counter", "completedTaskCount", number, .help = "Attempts seen to any end.",
     .total = "completedTaskCountTotal"},
    {"jobd_pool_results_total", "counter", "results", by_state, .help = "Jobs that have ended, by state."},
    {"jobd_pool_rejected_jobs_total", "counter", "rejectedCount", number,
     .help = "Submits that met the policy or a shutdown.", .total = "rejectedCountTotal"},
    {"jobd_pool_queue_wait_seconds", "histogram", "queueWait", buckets, .help = "From entering the queue to starting."},
    {"jobd_pool_run_duration_seconds", "histogram", "runTime", buckets, .help = "How long attempts run."},
    {0},
};

static const metric OF_RESOURCE[] = {
    {"jobd_resource_capacity", "gauge", "total", number, .help = "How much the machine has; memory in bytes."},
    {"jobd_resource_in_use", "gauge", "inUse", number, .help = "How much running jobs have been granted."},
    {0},
};

static const metric OF_USER[] = {
    {"jobd_user_running_jobs", "gauge", "running", number, .help = "The user's running jobs."},
    {"jobd_user_queued_jobs", "gauge", "queued", number, .help = "The user's queued jobs."},
    {"jobd_user_resource_in_use", "gauge", "held", by_resource,
     .help = "What the user's running jobs have been granted."},
    {"jobd_user_stored_bytes", "gauge", "storedBytes", number, .help = "What counts against maxBytesPerUser."},
    {0},
};

static const metric OF_SCHEDULE[] = {
    {"jobd_schedule_paused", "gauge", "paused", number, .help = "1 while the schedule is paused."},
    {"jobd_schedule_next_due_timestamp_seconds", "gauge", "dueAt", number, .help = "When its next run is or was due."},
    {"jobd_schedule_last_success_timestamp_seconds", "gauge", "lastSuccessAt", number,
     .help = "When a run last succeeded."},
    {"jobd_schedule_last_result", "gauge", "lastState", which_state,
     .help = "Always 1, with the last run's state as a label."},
    {"jobd_schedule_last_run_duration_seconds", "gauge", "lastRunSeconds", number,
     .help = "How long its last run took."},
    {"jobd_schedule_missed_firings_total", "counter", "missed", number,
     .help = "Firings that were skipped or refused."},
    {0},
};

static const metric OF_NODE[] = {
    {"jobd_node_up", "gauge", "live", number, .help = "1 while the node's lease holds."},
    {"jobd_node_draining", "gauge", "draining", number, .help = "1 while the node takes no jobs."},
    {"jobd_node_last_heartbeat_timestamp_seconds", "gauge", "lastHeartbeatAt", number,
     .help = "When it last renewed its lease."},
    {0},
};

/* `subjects` holds pairs of labels and figures. */
static void add_metrics(buffer *out, const metric *table, json_t *subjects) {
    for (; table->name; table++) {
        bool has_header = false;
        size_t index;
        const json_t *pair;
        json_array_foreach (subjects, index, pair) {
            const json_t *total = json_object_get(json_array_get(pair, 1), table->total);
            const json_t *value = total ? total : json_object_get(json_array_get(pair, 1), table->figure);
            if (!value || json_is_null(value))
                continue;
            if (!has_header)
                buffer_format(out, "# HELP %s %s\n# TYPE %s %s\n", table->name, table->help, table->name, table->type);
            has_header = true;
            table->write(out, table, json_string_value(json_array_get(pair, 0)), value);
        }
    }
    json_decref(subjects);
}

static void add_subject(json_t *subjects, const char *label, const char *name, const json_t *figures) {
    buffer labels = {0};
    add_label(&labels, label, name);
    const json_t *owner = json_object_get(figures, "owner");
    if (owner)
        add_label(&labels, "owner", json_string_value(owner));
    json_array_append_new(subjects, json_pack("[sO]", labels.data, figures));
    buffer_free(&labels);
}

static json_t *named_subjects(const json_t *array, const char *label, const char *key) {
    json_t *subjects = json_array();
    size_t index;
    const json_t *each;
    json_array_foreach (array, index, each)
        add_subject(subjects, label, json_string_value(json_object_get(each, key)), each);
    return subjects;
}

static json_t *keyed_subjects(json_t *object, const char *label) {
    json_t *subjects = json_array();
    const char *name;
    const json_t *each;
    json_object_foreach (object, name, each)
        add_subject(subjects, label, name, each);
    return subjects;
}

void prometheus_format(buffer *out, const json_t *figures) {
    add_metrics(out, OF_DAEMON, json_pack("[[sO]]", "", figures));
    add_metrics(out, OF_POOL, keyed_subjects(json_object_get(figures, "pools"), "pool"));
    add_metrics(out, OF_RESOURCE, keyed_subjects(json_object_get(figures, "resources"), "resource"));
    add_metrics(out, OF_SCHEDULE, named_subjects(json_object_get(figures, "schedules"), "schedule", "name"));
    add_metrics(out, OF_USER, named_subjects(json_object_get(figures, "users"), "user", "user"));
    add_metrics(out, OF_NODE, named_subjects(json_object_get(figures, "nodes"), "node", "name"));
}
