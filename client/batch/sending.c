#include "client/batch/sending.h"

#include "client/screen/terminal.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <inttypes.h>
#include <sys/param.h>

enum {
    FIRST_PART_JOBS = 256, /* few, so that work begins while the rest is stored */
    PART_JOBS = 5000,
    PART_BYTES = 512 * KIB,
    PART_PARENTS = 30000,
    PARTS_IN_FLIGHT = 2,
    ROOM_FOR_TOKEN = 100,
};

static void write_head(sending *self) {
    buffer_truncate(&self->head, 0);
    text_add_json(&self->head, self->request);
    buffer_truncate(&self->head, self->head.size - strlen("}"));
}

/* Whether the job names a line from `first` on, whose id it then has to wait for. It adds its parents to the count. */
static bool names_line_from(const sending *self, size_t job, size_t first, size_t *parent_count) {
    bool does = false;
    const char *field_name;
    const json_t *parents;
    json_object_foreach (job_lines_references_of(&self->jobs->lines, job), field_name, parents) {
        *parent_count += json_array_size(parents);
        for (size_t i = 0; i < json_array_size(parents); i++)
            does = does || json_integer_value(json_array_get(parents, i)) < -(json_int_t)first;
    }
    return does;
}

/* A line that was refused has the id 0, so that those which need it are refused too. */
static void add_references(const sending *self, size_t job, bool only_checks, buffer *line) {
    const char *field_name;
    const json_t *parents;
    json_object_foreach (job_lines_references_of(&self->jobs->lines, job), field_name, parents) {
        buffer_truncate(line, line->size - strlen("}"));
        buffer_format(line, "%s\"%s\":[", line->data[line->size - 1] == '{' ? "" : ",", field_name);
        for (size_t i = 0; i < json_array_size(parents); i++) {
            json_int_t parent = json_integer_value(json_array_get(parents, i));
            if (!only_checks || parent > 0) /* before any is submitted, only the ids can be checked */
                buffer_format(line, "%s%lld", line->data[line->size - 1] == '[' ? "" : ",",
                              parent > 0 ? parent : (json_int_t)self->ids[-1 - parent]);
        }
        buffer_add_text(line, "]}");
    }
}

static void end_part(sending *self, size_t end) {
    self->part_ends = memory_grow(self->part_ends, self->part_count, sizeof *self->part_ends);
    self->part_ends[self->part_count++] = end;
}

static size_t first_of_part(const sending *self, size_t part) {
    return part ? self->part_ends[part - 1] : 0;
}

void sending_check(sending *self) {
    write_head(self);
    size_t most_jobs = PART_PARENTS / (1 + job_spec_parent_count(&self->jobs->defaults));
    size_t jobs = 0;
    size_t bytes = 0;
    size_t parents = 0;
    buffer text = {0};
    for (size_t job = 0; job < self->jobs->count; job++) {
        if (self->ids[job])
            continue;
        buffer_truncate(&text, 0);
        batch_jobs_add_json(self->jobs, job, &text);
        if (self->head.size + text.size + ROOM_FOR_TOKEN > LONGEST_REQUEST)
            batch_jobs_blame(self->jobs, job, "a request may hold at most 8 MiB");
        bool needs_id = names_line_from(self, job, first_of_part(self, self->part_count), &parents);
        bytes += text.size + strlen(",");
        if (jobs && (needs_id || parents > PART_PARENTS || bytes > PART_BYTES ||
                     self->head.size + bytes + ROOM_FOR_TOKEN > LONGEST_REQUEST ||
                     jobs >= MIN(most_jobs, self->part_count ? PART_JOBS : FIRST_PART_JOBS))) {
            end_part(self, job);
            jobs = parents = 0;
            bytes = text.size;
        }
        jobs++;
    }
    if (jobs)
        end_part(self, self->jobs->count);
    buffer_free(&text);
}

static void send_part(sending *self, size_t part, bool only_checks) {
    json_t *token = token_create();
    buffer line = {0};
    buffer_add(&line, self->head.data, self->head.size);
    if (json_object_get(self->request, "notify") && part + 1 < self->part_count)
        buffer_add_text(&line, ",\"more\":true");
    if (only_checks)
        buffer_add_text(&line, ",\"check\":true,\"jobs\":[");
    else
        buffer_format(&line, ",\"token\":\"%s\",\"jobs\":[", json_string_value(token));
    for (size_t job = first_of_part(self, part); job < self->part_ends[part]; job++) {
        if (self->ids[job])
            continue;
        batch_jobs_add_json(self->jobs, job, &line);
        add_references(self, job, only_checks, &line);
        buffer_add_text(&line, ",");
    }
    buffer_truncate(&line, line.size - strlen(","));
    buffer_add_text(&line, "]}\n");
    link_send_line(self->jobd, &line);
    buffer_free(&line);
    json_decref(token);
}

/* The daemon counts the jobs of one request. The caller frees the array, which has each one's place among all. */
static size_t *list_part(const sending *self, size_t part, size_t *count) {
    size_t *jobs = memory_resize(NULL, PART_JOBS, sizeof *jobs);
    *count = 0;
    for (size_t job = first_of_part(self, part); job < self->part_ends[part]; job++)
        if (!self->ids[job])
            jobs[(*count)++] = job;
    return jobs;
}

static _Noreturn void die_of_bad_part(const sending *self, size_t part, const json_t *reply) {
    const json_t *error = json_object_get(reply, "error");
    size_t count;
    const size_t *jobs = list_part(self, part, &count);
    if (*text_at(error, "cause") && (size_t)integer_at(error, "index") < count)
        batch_jobs_blame(self->jobs, jobs[integer_at(error, "index")], text_at(error, "cause"));
    die("%s; nothing was submitted", reply_error_message(reply));
}

static void note_refusal(sending *self, size_t job, const char *reason) {
    if (!self->refused.count)
        snprintf(self->refusal, sizeof self->refusal, "%s", reason);
    id_set_add(&self->refused, (int64_t)batch_jobs_number_of(self->jobs, job));
}

static void take_reply(sending *self, size_t part, json_t *reply) {
    size_t count;
    size_t *jobs = list_part(self, part, &count);
    for (size_t i = 0; *reply_error_code(reply) && i < count; i++)
        note_refusal(self, jobs[i], reply_error_message(reply));
    size_t index;
    const json_t *item;
    json_array_foreach (json_object_get(reply, "refused"), index, item)
        note_refusal(self, jobs[integer_at(item, "index")], reply_error_message(item));
    json_array_foreach (json_object_get(reply, "discarded"), index, item)
        note_refusal(self, jobs[json_integer_value(item)], "the pool is full, and its policy is to discard");
    json_array_foreach (json_object_get(reply, "ids"), index, item)
        self->ids[jobs[index]] = json_integer_value(item);
    id_set_from_json(&self->displaced, json_object_get(reply, "displaced"));
    free(jobs);
    json_decref(reply);
}

/* The daemon and the cluster of an earlier release store no failFast. There the wait does the cancelling. */
static json_t *ask(sending *self, size_t part, bool only_checks) {
    json_t *reply = NULL;
    do {
        json_decref(reply);
        write_head(self);
        send_part(self, part, only_checks);
        reply = link_receive(self->jobd);
    } while (strstr(reply_error_message(reply), "failFast") && json_object_del(self->request, "failFast") == 0);
    if (*reply_error_code(reply))
        die_of_bad_part(self, part, reply);
    return reply;
}

static void report_refusals(const sending *self) {
    const id_set *refused = &self->refused;
    say("%" PRId64 " of %zu jobs were refused: %s", id_set_size(refused), self->jobs->count, self->refusal);
    fprintf(stderr, "jobctl: refused %ss:", batch_jobs_unit(self->jobs));
    for (const id_range *range = refused->ranges; range < refused->ranges + refused->count; range++) {
        fprintf(stderr, "%s %" PRId64, range == refused->ranges ? "" : ",", range->first);
        if (range->last > range->first)
            fprintf(stderr, "-%" PRId64, range->last);
    }
    fputc('\n', stderr);
}

void sending_run(sending *self, bool checks_first) {
    if (!self->part_count)
        return;
    for (size_t part = 1; checks_first && part < self->part_count; part++)
        json_decref(ask(self, part, true));
    /* The first goes alone: if it is refused, nothing must follow. All do if they need the ids of those before. */
    self->first_reply = ask(self, 0, false);
    take_reply(self, 0, json_incref(self->first_reply));
    size_t in_flight = json_object_size(self->jobs->lines.references) ? 1 : PARTS_IN_FLIGHT;
    for (size_t answered = 1, sent = 1; answered < self->part_count; answered++) {
        while (sent < MIN(self->part_count, answered + in_flight))
            send_part(self, sent++, false);
        take_reply(self, answered, link_receive(self->jobd));
    }
    for (size_t job = 0; self->displaced.count && job < self->jobs->count; job++)
        if (id_set_contains(&self->displaced, self->ids[job]))
            note_refusal(self, job, "the pool is full, and its policy is to discard the oldest");
    if (self->refused.count)
        report_refusals(self);
}
