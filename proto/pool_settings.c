#include "proto/pool_settings.h"

#include "proto/base/environment.h"
#include "proto/job_spec.h"

#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>

enum { MOST_PROCESSES = 1 << 22 }; /* that Linux can have */

static const char *const TYPES[] = {"fixed", "scheduled", "forkJoin", "single", "singleScheduled", "cached", NULL};
static const char *const POLICIES[] = {"abort", "callerRuns", "discard", "discardOldest", "block", NULL};
static const char *const GROWTHS[] = {"queueFirst", "eager", NULL};
static const char *const ORDERS[] = {"turns", "oldest", NULL};
static const char *const IO_CLASSES[] = {"realtime", "bestEffort", "idle", NULL};

#define AT(member) offsetof(pool_settings, member)
const field POOL_FIELDS[] = {
    {"type", FIELD_CHOICE, AT(type), .help = "a preset under the other settings", .choices = TYPES},
    {"size", FIELD_INTEGER, AT(size), 1, INT32_MAX, .help = "sets corePoolSize and maximumPoolSize together"},
    {"corePoolSize", FIELD_INTEGER, AT(core_size), 0, INT32_MAX, .help = "workers that start before jobs queue"},
    {"maximumPoolSize", FIELD_INTEGER, AT(maximum_size), 1, INT32_MAX, .help = "the most workers at once",
     .may_be_unbounded = true},
    {"keepAliveTime", FIELD_DURATION, AT(keep_alive), .help = "how long a worker above the core size may idle"},
    {"allowCoreThreadTimeOut", FIELD_BOOLEAN, AT(core_times_out), .help = "let idle core workers retire too"},
    {"queueCapacity", FIELD_INTEGER, AT(queue_capacity), 0, INT32_MAX, .help = "the most queued jobs; 0 is hand-off",
     .may_be_unbounded = true},
    {"rejectionPolicy", FIELD_CHOICE, AT(policy), .help = "what happens when it is full", .choices = POLICIES},
    {"growth", FIELD_CHOICE, AT(growth), .help = "queue or grow first, above the core size", .choices = GROWTHS},
    {"order", FIELD_CHOICE, AT(order), .help = "who is next within a priority", .choices = ORDERS},
    {"maxRunningPerUser", FIELD_INTEGER, AT(most_running_per_user), 1, INT32_MAX,
     .help = "the most workers for one user", .may_be_unbounded = true},
    {"locked", FIELD_BOOLEAN, AT(locked), .help = "refuse live changes"},
    {"needs", FIELD_NEEDS, AT(needs), .help = "what each job needs unless it says otherwise, as in cpus=1,memory=1G"},
    {"interpreter", FIELD_TEXT, AT(interpreter), 1, PATH_MAX - 1, .help = "the shell for jobs that name none"},
    {"beforeExecute", FIELD_TEXT, AT(before_execute), 0, LONGEST_ARGUMENT,
     .help = "a command to run before each attempt"},
    {"afterExecute", FIELD_TEXT, AT(after_execute), 0, LONGEST_ARGUMENT, .help = "a command to run after each attempt"},
    {"onRejected", FIELD_TEXT, AT(on_rejected), 0, LONGEST_ARGUMENT, .help = "a command that gets each refused job"},
    {"onTerminated", FIELD_TEXT, AT(on_terminated), 0, LONGEST_ARGUMENT, .help = "a command to run after a shutdown"},
    {"nice", FIELD_INTEGER, AT(worker.nice), -20, 19, .help = "the niceness of its jobs"},
    {"ioClass", FIELD_CHOICE, AT(worker.io_class), .help = "the I/O class of its jobs", .choices = IO_CLASSES},
    {"umask", FIELD_UMASK, AT(worker.umask), 0, 0777, .help = "the mask of jobs that bring none"},
    {"memoryLimit", FIELD_SIZE, AT(worker.memory_limit), MIB, LARGEST_SIZE, .help = "address space for each process",
     .may_be_unbounded = true},
    {"cpuTimeLimit", FIELD_DURATION, AT(worker.cpu_time_limit), 1, LONGEST_DURATION_MS,
     .help = "CPU time for each process", .may_be_unbounded = true},
    {"openFilesLimit", FIELD_INTEGER, AT(worker.open_files_limit), 4, INT32_MAX,
     .help = "descriptors for each process"},
    {"processLimit", FIELD_INTEGER, AT(worker.process_limit), 1, MOST_PROCESSES,
     .help = "processes and threads for each job, where jobs are contained", .may_be_unbounded = true},
    {0},
};

bool pool_settings_is_hook(const field *setting) {
    return setting->kind == FIELD_TEXT && setting->offset != AT(interpreter);
}

void pool_settings_expand_size(pool_settings *layer) {
    layer->core_size = value_or(layer->core_size, layer->size);
    layer->maximum_size = value_or(layer->maximum_size, layer->size);
    layer->size = UNSET;
}

static void apply_preset(pool_settings *self, int64_t cpus) {
    self->has_preset_size = self->type == UNSET && self->core_size == UNSET && self->maximum_size == UNSET;
    self->type = value_or(self->type, POOL_FIXED);
    bool single = self->type == POOL_SINGLE || self->type == POOL_SINGLE_SCHEDULED;
    bool cached = self->type == POOL_CACHED;
    int64_t size = single ? 1 : cpus;
    if (self->core_size == UNSET)
        self->core_size = MIN(cached ? 0 : size, value_or(self->maximum_size, UNBOUNDED));
    if (self->maximum_size == UNSET)
        self->maximum_size = MAX(cached ? UNBOUNDED : size, self->core_size);
    self->queue_capacity = value_or(self->queue_capacity, cached ? 0 : UNBOUNDED);
    self->order = value_or(self->order, single ? POOL_BY_AGE : POOL_BY_TURNS);
    self->most_running_per_user = value_or(self->most_running_per_user, UNBOUNDED);
    self->locked = value_or(self->locked, single);
    self->keep_alive = value_or(self->keep_alive, 60 * SECOND_MS);
    self->core_times_out = value_or(self->core_times_out, false);
    self->policy = value_or(self->policy, POOL_ABORT);
    self->growth = value_or(self->growth, POOL_QUEUE_FIRST);
    if (!self->interpreter.data)
        buffer_add_text(&self->interpreter, DEFAULT_INTERPRETER);
}

static bool check(const pool_settings *self, problem *why) {
    if (self->core_size > self->maximum_size)
        return FAIL_BAD(why, "corePoolSize (%" PRId64 ") must not be above maximumPoolSize (%" PRId64 ")",
                        self->core_size, self->maximum_size);
    if (self->core_times_out && !self->keep_alive)
        return FAIL_BAD(why, "allowCoreThreadTimeOut needs a keepAliveTime above zero");
    if (self->policy == POOL_DISCARD_OLDEST && !self->queue_capacity)
        return FAIL_BAD(why, "rejectionPolicy discardOldest needs a queueCapacity above 0, to have a job to drop");
    return true;
}

bool pool_settings_resolve(const pool_settings *file, const pool_settings *overrides, int64_t cpus,
                           pool_settings *resolved, problem *why) {
    fields_init(POOL_FIELDS, resolved);
    if (overrides)
        fields_copy_missing(POOL_FIELDS, resolved, overrides);
    if (file)
        fields_copy_missing(POOL_FIELDS, resolved, file);
    apply_preset(resolved, cpus);
    if (check(resolved, why))
        return true;
    fields_free(POOL_FIELDS, resolved);
    return false;
}
