#include "client/top/model.h"

#include "client/screen/terminal.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/job_state.h"

#include <sys/param.h>

enum { JOBS_OF_A_KIND = 50, LEAST_SAMPLE_MS = 900 };

json_t *model_ask(model *self, json_t *request, buffer *complaint) {
    json_t *reply = exchange_ask(&self->daemon, request);
    if (is_true_at(reply, "ok"))
        return reply;
    if (reply)
        describe_value(complaint, json_object_get(json_object_get(reply, "error"), "message"));
    else
        buffer_add_text(complaint, "The daemon did not answer");
    json_decref(reply);
    return NULL;
}

static json_t *pool_rows(const json_t *figures) {
    json_t *rows = json_array();
    const char *name;
    json_t *pool;
    json_object_foreach (json_object_get(figures, "pools"), name, pool) {
        json_object_set_new(pool, "name", json_string(name));
        json_array_append(rows, pool);
    }
    return rows;
}

/* Those whose last run failed come first. */
static json_t *schedule_rows(const json_t *figures) {
    json_t *rows = json_array();
    size_t failing = 0;
    size_t index;
    json_t *schedule;
    json_array_foreach (json_object_get(figures, "schedules"), index, schedule) {
        bool has_failed = job_state_in(job_state_from_name(text_at(schedule, "lastState")), FAILURE_STATES);
        json_array_insert(rows, has_failed ? failing++ : index, schedule);
    }
    return rows;
}

static bool is_same_row(const json_t *a, const json_t *b) {
    if (json_object_get(a, "id"))
        return integer_at(a, "id") == integer_at(b, "id");
    return !strcmp(text_at(a, "name"), text_at(b, "name")) && !strcmp(text_at(a, "owner"), text_at(b, "owner"));
}

static size_t find_row(const json_t *rows, const json_t *wanted) {
    size_t index = 0;
    while (index < json_array_size(rows) && !is_same_row(json_array_get(rows, index), wanted))
        index++;
    return index;
}

/* A job may have moved from one list to the next between the requests. */
static json_t *job_rows(const json_t *replies, size_t first) {
    json_t *rows = json_array();
    for (size_t reply = first; reply < json_array_size(replies); reply++) {
        size_t index;
        json_t *job;
        json_array_foreach (json_object_get(json_array_get(replies, reply), "jobs"), index, job)
            if (find_row(rows, job) == json_array_size(rows))
                json_array_append(rows, job);
    }
    return rows;
}

static void replace_rows(model *self, section where, json_t *rows) {
    size_t *selected = &self->selected[where];
    json_t *before = json_array_get(self->rows[where], *selected);
    size_t count = json_array_size(rows);
    size_t found = before && where == self->section ? find_row(rows, before) : 0;
    /* A selected job that has dropped off the lists stays, so that a key never hits another one. */
    if (found == count && before && where == SECTION_JOBS && where == self->section) {
        json_t *reply =
            exchange_ask(&self->daemon, json_pack("{sssO}", "op", "get", "id", json_object_get(before, "id")));
        json_t *fresh = json_object_get(reply, "job");
        json_array_append(rows, fresh ? fresh : before);
        json_decref(reply);
    }
    *selected = found < json_array_size(rows) ? found : 0;
    json_decref(self->rows[where]);
    self->rows[where] = rows;
}

static void sample_rate(model *self) {
    int64_t now = clock_steady_ms();
    int64_t completed = integer_at(self->figures, "completedTaskCount");
    if (now - self->counted_at < LEAST_SAMPLE_MS)
        return;
    memmove(self->rates, self->rates + 1, sizeof self->rates - sizeof *self->rates);
    /* The count starts again with each daemon. */
    self->rates[RATE_SAMPLES - 1] =
        self->counted_at ? (double)MAX(0, completed - self->counted) * 1000 / (double)(now - self->counted_at) : 0;
    self->counted_at = now;
    self->counted = completed;
}

static json_t *jobs_request(const model *self, const char *op, const char *states) {
    return json_pack("{sssssiso*}", "op", op, "state", states, "limit", JOBS_OF_A_KIND, "grep",
                     self->search.size ? text_to_json(self->search.data, self->search.size) : NULL);
}

void model_refresh(model *self) {
    json_t *replies = exchange_ask_all(
        &self->daemon,
        json_pack("[{ss}{sssb}ooo]", "op", "metrics", "op", "resources", "wait", false,
                  jobs_request(self, "queue", "running"), jobs_request(self, "queue", "queued,waiting"),
                  jobs_request(self, "list", "succeeded,failed,timedOut,cancelled,discarded,skipped,interrupted")));
    self->is_connected = json_is_true(json_object_get(json_array_get(replies, 0), "ok"));
    if (self->is_connected) {
        json_decref(self->figures);
        self->figures = json_incref(json_array_get(replies, 0));
        json_decref(self->resources);
        self->resources = json_incref(json_object_get(json_array_get(replies, 1), "resources"));
        replace_rows(self, SECTION_POOLS, pool_rows(self->figures));
        replace_rows(self, SECTION_JOBS, job_rows(replies, 2));
        replace_rows(self, SECTION_NODES, json_incref(json_object_get(self->figures, "nodes")));
        replace_rows(self, SECTION_SCHEDULES, schedule_rows(self->figures));
        sample_rate(self);
    }
    if (!model_selection(self))
        self->section = SECTION_POOLS;
    json_decref(replies);
}

const json_t *model_selection(const model *self) {
    return json_array_get(self->rows[self->section], self->selected[self->section]);
}

void model_move(model *self, int rows) {
    long last = (long)json_array_size(self->rows[self->section]) - 1;
    long wanted = (long)self->selected[self->section] + rows;
    self->selected[self->section] = (size_t)MAX(0, MIN(wanted, last));
    if (abs(rows) != 1 || (wanted >= 0 && wanted <= last))
        return;
    for (int next = (int)self->section + rows; next >= 0 && next < SECTION_COUNT; next += rows) {
        if (json_array_size(self->rows[next])) {
            self->section = (section)next;
            self->selected[next] = rows > 0 ? 0 : json_array_size(self->rows[next]) - 1;
            return;
        }
    }
}

void model_begin_search(model *self) {
    json_decref(self->rows[SECTION_JOBS]);
    self->rows[SECTION_JOBS] = NULL;
    self->selected[SECTION_JOBS] = 0;
    self->section = SECTION_JOBS;
}

void model_next_section(model *self) {
    do
        self->section = (self->section + 1) % SECTION_COUNT;
    while (self->section != SECTION_POOLS && !model_selection(self));
}
