#include "client/batch/resume.h"

#include "client/job_choice.h"
#include "client/screen/terminal.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/job_state.h"

enum { JOBS_A_REQUEST = 2000 };

typedef struct {
    buffer key;
    int64_t id;
    job_state state;
    /* On the first of those with the same key. */
    uint32_t taken;
    uint32_t surplus; /* how many of them nobody wants */
} known_job;

typedef struct {
    known_job *jobs; /* by key, then by id */
    size_t count;
} known_jobs;

static void add_key(buffer *out, const json_t *job, const char *usual_directory) {
    if (!text_from_json(json_object_get(job, "cwd"), out))
        buffer_add_text(out, usual_directory);
    buffer_add(out, "", 1);
    text_from_json(json_object_get(job, "command"), out);
    size_t index;
    const json_t *word;
    json_array_foreach (json_object_get(job, "argv"), index, word) {
        buffer_add(out, "", 1);
        text_from_json(word, out);
    }
}

static int compare_keys(const buffer *one, const buffer *other) {
    return one->size == other->size ? memcmp(one->data, other->data, one->size) : one->size < other->size ? -1 : 1;
}

static int compare_jobs(const void *first, const void *second) {
    const known_job *one = first;
    const known_job *other = second;
    int order = compare_keys(&one->key, &other->key);
    return order ? order : one->id < other->id ? -1 : 1;
}

static json_t *add_batch(json_t *request, const invocation *command) {
    link_add_option(request, command, "batch");
    link_add_option(request, command, "user");
    return request;
}

/* `list` shows root the jobs of all users, and `select` only those of one. */
static known_jobs list_batch(const invocation *command, daemon_link *jobd) {
    id_set own = job_choice_select(jobd, add_batch(json_pack("{sb}", "hold", true), command));
    known_jobs known = {0};
    for (int64_t before = own.count ? id_set_before(&own, INT64_MAX) + 1 : 0; before;) {
        json_t *reply = link_call(
            jobd, add_batch(json_pack("{sssisI}", "op", "list", "limit", JOBS_A_REQUEST, "before", (json_int_t)before),
                            command));
        size_t index;
        const json_t *job;
        json_array_foreach (json_object_get(reply, "jobs"), index, job) {
            before = integer_at(job, "id");
            if (!id_set_contains(&own, before))
                continue;
            known.jobs = memory_grow(known.jobs, known.count, sizeof *known.jobs);
            known.jobs[known.count] = (known_job){.id = before, .state = job_state_from_name(text_at(job, "state"))};
            add_key(&known.jobs[known.count++].key, job, "");
        }
        before = is_true_at(reply, "more") ? before : 0;
        json_decref(reply);
    }
    id_set_free(&own);
    if (known.count)
        qsort(known.jobs, known.count, sizeof *known.jobs, compare_jobs);
    return known;
}

/* NULL if none has the key. */
static known_job *find_first(const known_jobs *known, const buffer *key) {
    size_t low = 0;
    for (size_t high = known->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_keys(&known->jobs[middle].key, key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low < known->count && compare_keys(&known->jobs[low].key, key) == 0 ? &known->jobs[low] : NULL;
}

static bool has_failed(const known_job *job) {
    return job_state_has_ended(job->state) && job->state != JOB_SUCCEEDED;
}

/* Equal jobs pair off in their order. Where the batch has too many, those that failed are passed over. */
static const known_job *take_next(const known_jobs *known, known_job *first) {
    for (const known_job *next;
         (next = first + first->taken) < known->jobs + known->count && compare_keys(&next->key, &first->key) == 0;) {
        first->taken++;
        if (!first->surplus || !has_failed(next))
            return next;
        first->surplus--;
    }
    return NULL;
}

/* For each wanted job, the first known one that is equal to it, or NULL. */
static known_job **find_equals(const known_jobs *known, batch_jobs *wanted) {
    for (size_t i = 0, first = 0; i < known->count; i++) {
        first = compare_keys(&known->jobs[i].key, &known->jobs[first].key) == 0 ? first : i;
        known->jobs[first].surplus++;
    }
    known_job **equals = (known_job **)memory_resize(NULL, wanted->count + 1, sizeof(known_job *));
    buffer key = {0};
    for (size_t job = 0; job < wanted->count; job++) {
        json_t *fields = batch_jobs_to_json(wanted, job);
        buffer_truncate(&key, 0);
        add_key(&key, fields, wanted->defaults.cwd.data);
        equals[job] = find_first(known, &key);
        if (equals[job] && equals[job]->surplus)
            equals[job]->surplus--;
        json_decref(fields);
    }
    buffer_free(&key);
    return equals;
}

resumption resume_find(const invocation *command, daemon_link *jobd, batch_jobs *wanted, int64_t *ids) {
    known_jobs known = list_batch(command, jobd);
    resumption found = {.has_jobs = known.count};
    if (!known.count)
        return found;
    known_job **equals = find_equals(&known, wanted);
    id_set failed = {0};
    for (size_t job = 0; job < wanted->count; job++) {
        const known_job *partner = equals[job] ? take_next(&known, equals[job]) : NULL;
        if (!partner)
            continue;
        ids[job] = partner->id;
        found.succeeded += partner->state == JOB_SUCCEEDED;
        found.unfinished += !job_state_has_ended(partner->state);
        if (has_failed(partner)) {
            failed.ranges = memory_grow(failed.ranges, failed.count, sizeof *failed.ranges);
            failed.ranges[failed.count++] = (id_range){partner->id, partner->id};
        }
    }
    id_set_add_unsorted(&found.to_retry, failed.ranges, failed.count);
    id_set_free(&failed);
    for (size_t i = 0; i < known.count; i++) {
        found.is_running = found.is_running || !job_state_has_ended(known.jobs[i].state);
        buffer_free(&known.jobs[i].key);
    }
    free(known.jobs);
    free((void *)equals);
    return found;
}

static bool says_how_a_job_runs(const given_option *given) {
    static const char *const names[] = {"pool",        "priority",   "needs",       "timeout",     "killGrace",
                                        "retries",     "retryDelay", "outputLimit", "mergeOutput", "leftovers",
                                        "interpreter", "env",        "envFile",     "locks",       "on"};
    for (size_t i = 0; given->job_field && i < COUNT_OF(names); i++)
        if (strcmp(given->name, names[i]) == 0)
            return true;
    return false;
}

json_t *resume_find_changes(const invocation *command, const batch_jobs *wanted) {
    json_t *defaults = fields_to_json(JOB_FIELDS, &wanted->defaults);
    json_t *changes = json_pack("{sO*}", "needs", json_object_get(defaults, "needs"));
    json_t *variables = json_object();
    for (const given_option *given = command->given; given < command->given + command->given_count; given++) {
        json_t *value = says_how_a_job_runs(given) ? json_object_get(defaults, given->name) : NULL;
        char *name = memory_format("%.*s", (int)strcspn(given->value, "="), given->value);
        if (value && given->job_field->kind != FIELD_ENVIRONMENT)
            json_object_set(changes, given->name, value);
        else if (value && !sweep_jobs_fills(&wanted->sweep, given->value))
            json_object_set(variables, name, json_object_get(value, name));
        free(name);
    }
    if (json_object_size(variables))
        json_object_set(changes, "env", variables);
    json_decref(variables);
    json_decref(defaults);
    return changes;
}
