/* logs and follow. */
#include "client/job_choice.h"
#include "client/output_stream.h"
#include "client/screen/terminal.h"
#include "client/verbs.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/job_spec.h"
#include "proto/job_state.h"

#include <inttypes.h>
#include <sys/param.h>
#include <unistd.h>

#define ENDED "succeeded,failed,timedOut,cancelled,discarded,skipped,interrupted"

enum { LEAST_PAUSE_MS = 100, PAUSES_PER_ROUND = 4 };

typedef struct {
    output_stream streams[2];
    buffer tag;
} reader;

static daemon_link jobd;

/* `--lines` is for what is there already, and not for a job that starts later. */
static reader open_reader(const invocation *command, int64_t id, bool goes_on, bool is_from_start) {
    reader self = {0};
    if (option_is_on(command, "tag")) {
        json_t *reply = link_call(&jobd, json_pack("{sssI}", "op", "get", "id", (json_int_t)id));
        const json_t *job = json_object_get(reply, "job");
        describe_value(&self.tag, json_object_get(job, "name"));
        if (!self.tag.size)
            describe_value(&self.tag, json_object_get(job, "id"));
        const char *node = job_spec_only_node(job);
        if (node) { /* the jobs of `eachNode` all have one name */
            buffer_add_text(&self.tag, "@");
            text_escape(&self.tag, node, strlen(node));
        }
        json_decref(reply);
    }
    int64_t attempt = option_number(command, "attempt", FIELD_INTEGER);
    int64_t lines = is_from_start ? UNSET : option_number(command, "lines", FIELD_INTEGER);
    for (int stream = 0; stream < 2; stream++) {
        self.streams[stream] = (output_stream){.job = id,
                                               .stream = stream,
                                               .attempt = stream ? self.streams->attempt : attempt,
                                               .tag = self.tag.data,
                                               .goes_on_to_later_attempts = goes_on && attempt == UNSET};
        if (lines != UNSET)
            output_stream_skip_to_last(&self.streams[stream], &jobd, lines);
    }
    return self;
}

static void close_reader(reader *self) {
    output_stream_end(&self->streams[0]);
    output_stream_end(&self->streams[1]);
    buffer_free(&self->tag);
}

static void print_job(const invocation *command, int64_t id) {
    reader self = open_reader(command, id, false, false);
    output_stream_catch_up(&self.streams[0], &jobd);
    self.streams[1].attempt = self.streams[0].attempt;
    output_stream_catch_up(&self.streams[1], &jobd);
    close_reader(&self);
}

static void follow_one(const invocation *command, int64_t id) {
    reader self = open_reader(command, id, true, false);
    daemon_link links[2] = {0};
    for (int stream = 0; stream < 2; stream++) {
        self.streams[stream].follows = true;
        output_stream_ask(&self.streams[stream], &links[stream]);
    }
    while (links[0].unanswered.size || links[1].unanswered.size) {
        json_t *reply;
        daemon_link *source = link_await((daemon_link *[]){&links[0], &links[1]}, 2, -1, false, &reply);
        if (source)
            output_stream_take(&self.streams[source - links], source, reply);
        if (self.streams[0].is_broken || self.streams[1].is_broken)
            _exit(128 + SIGPIPE);
    }
    link_close(&links[0]);
    link_close(&links[1]);
    close_reader(&self);
}

/* Following many jobs takes two connections, and asks again and again. */
typedef struct {
    const invocation *command;
    id_set unstarted;
    int64_t newest_seen; /* UNSET if later jobs are of no interest */
    reader *readers;
    size_t reader_count;
    const char *results; /* the states that a job must end in to be shown, or NULL */
    daemon_link events;  /* they tell of retries */
    json_t *last_shown;  /* by the id of each job whose reader has been closed: that attempt */
} following;

static units_text key_of(int64_t id) {
    units_text key;
    snprintf(key.text, sizeof key.text, "%" PRId64, id);
    return key;
}

static reader *add_reader(following *self, int64_t id, bool is_from_start) {
    self->readers = memory_grow(self->readers, self->reader_count, sizeof(reader));
    reader *added = &self->readers[self->reader_count++];
    *added = open_reader(self->command, id, true, is_from_start);
    added->streams[0].writes_whole_lines = added->streams[1].writes_whole_lines = true;
    return added;
}

static void reopen_retried_jobs(following *self) {
    for (json_t *event; link_await((daemon_link *[]){&self->events}, 1, 0, true, &event); json_decref(event)) {
        int64_t id = integer_at(event, "id");
        const json_t *shown = json_object_get(self->last_shown, key_of(id).text);
        if (!shown || integer_at(event, "attempt") <= json_integer_value(shown))
            continue;
        if (self->results) {
            id_set_add(&self->unstarted, id);
        } else {
            reader *added = add_reader(self, id, true);
            added->streams[0].attempt = added->streams[1].attempt = integer_at(event, "attempt");
        }
        json_object_del(self->last_shown, key_of(id).text);
    }
}

static int64_t newest_id(void) {
    json_t *reply = link_call(&jobd, json_pack("{sssi}", "op", "list", "limit", 1));
    int64_t id = integer_at(json_array_get(json_object_get(reply, "jobs"), 0), "id");
    json_decref(reply);
    return id;
}

static void add_later_jobs(following *self) {
    int64_t newest = self->newest_seen == UNSET ? UNSET : newest_id();
    if (newest <= self->newest_seen)
        return;
    json_t *request =
        json_pack("{sbsb}", "hold", true, "allUsers", !geteuid() && !option_is_on(self->command, "batch"));
    job_choice_add_to(request, self->command, &jobd);
    json_object_set_new(request, "ids", json_pack("[[II]]", (json_int_t)self->newest_seen + 1, (json_int_t)newest));
    json_object_del(request, "state"); /* it is too early to tell */
    id_set later = job_choice_select(&jobd, request);
    id_set_add_all(&self->unstarted, &later);
    id_set_free(&later);
    self->newest_seen = newest;
}

static id_set select_among(const id_set *ids, const char *states) {
    return job_choice_select(
        &jobd, json_pack("{sosssb}", "ids", id_set_to_json(ids), "state", states, "allUsers", !geteuid()));
}

static void open_started_jobs(following *self, bool is_from_start) {
    if (!self->unstarted.count)
        return;
    id_set started = select_among(&self->unstarted, self->results ? ENDED : "running," ENDED);
    id_set wanted = self->results && started.count ? select_among(&started, self->results) : (id_set){0};
    ID_SET_EACH (id, self->results ? &wanted : &started)
        add_reader(self, id, is_from_start);
    id_set_free(&wanted);
    id_set rest = {0};
    id_set_add_others(&rest, &self->unstarted, &started);
    id_set_free(&self->unstarted);
    id_set_free(&started);
    self->unstarted = rest;
}

static void read_all(following *self) {
    size_t kept = 0;
    for (reader *each = self->readers; each < self->readers + self->reader_count; each++) {
        for (int stream = 0; stream < 2; stream++)
            if (!each->streams[stream].has_ended)
                output_stream_catch_up(&each->streams[stream], &jobd);
        if (each->streams[0].is_broken || each->streams[1].is_broken)
            _exit(128 + SIGPIPE);
        if (!each->streams[0].has_ended || !each->streams[1].has_ended) {
            self->readers[kept++] = *each;
            continue;
        }
        json_object_set_new(self->last_shown, key_of(each->streams->job).text, json_integer(each->streams->attempt));
        close_reader(each);
    }
    self->reader_count = kept;
}

/* A batch comes to an end; what another filter names does not. */
static void follow_many(following *self) {
    bool ends = self->newest_seen == UNSET || option_is_on(self->command, "batch");
    const char *named = option_value(self->command, "state");
    unsigned states = 0;
    self->results =
        named && job_states_parse(named, &states, &(problem){0}) && !(states & UNFINISHED_STATES) ? named : NULL;
    self->last_shown = json_object();
    json_t *subscribed = NULL;
    for (link_send(&self->events, json_pack("{ss}", "op", "events")); !subscribed;)
        link_await((daemon_link *[]){&self->events}, 1, -1, true, &subscribed);
    json_decref(link_expect(subscribed));
    for (bool is_first = true;; is_first = false) {
        int64_t began_ms = clock_steady_ms();
        reopen_retried_jobs(self);
        open_started_jobs(self, !is_first);
        read_all(self);
        add_later_jobs(self);
        if (ends && !self->unstarted.count && !self->reader_count)
            break;
        clock_sleep_ms(is_first
                           ? LEAST_PAUSE_MS
                           : MIN(MAX(LEAST_PAUSE_MS, PAUSES_PER_ROUND * (clock_steady_ms() - began_ms)), SECOND_MS));
    }
    free(self->readers);
    json_decref(self->last_shown);
    link_close(&self->events);
}

/* A node's hook runs as soon as the attempt has ended, which is before the cluster has all its output. */
static void await_output_for_hook(int64_t id) {
    const char *names[] = {getenv("JOBD_HOOK"), getenv("JOBD_JOB_ID"), getenv("JOBD_ATTEMPT"), getenv("JOBD_NODE")};
    int64_t job;
    int64_t attempt;
    if (!names[0] || !names[1] || !names[2] || !names[3] || strcmp(names[0], "afterExecute") != 0 ||
        !units_parse_integer(names[1], &job) || job != id || !units_parse_integer(names[2], &attempt))
        return;
    json_decref(link_try(&jobd, json_pack("{sssIsIsIsb}", "op", "logs", "id", (json_int_t)id, "attempt",
                                          (json_int_t)attempt, "offset", (json_int_t)LARGEST_SIZE, "wait", true)));
}

void logs_write_job(const invocation *command, int64_t id, bool follows) {
    await_output_for_hook(id);
    (follows ? follow_one : print_job)(command, id);
}

static int write_logs(const invocation *command, bool follows) {
    bool has_filter = job_choice_has_filter(command);
    following plan = {command, .newest_seen = follows && has_filter && !command->word_count ? newest_id() : UNSET};
    job_choice choice = {.is_explicit = true};
    if (has_filter || command->word_count)
        choice = job_choice_make(command, &jobd, "logs");
    else
        id_set_add(&choice.ids, job_choice_one(command, &jobd, NULL));
    if (choice.is_explicit && id_set_size(&choice.ids) == 1) {
        logs_write_job(command, choice.ids.ranges->first, follows);
    } else if (follows) {
        /* It fails for an id that is no job. */
        json_decref(link_call(&jobd, json_pack("{ssso}", "op", "tally", "ids", id_set_to_json(&choice.ids))));
        if (plan.newest_seen != UNSET)
            plan.newest_seen = MAX(plan.newest_seen, id_set_before(&choice.ids, INT64_MAX));
        id_set_add_all(&plan.unstarted, &choice.ids);
        follow_many(&plan);
    } else if (!choice.ids.count) {
        die("no job matches");
    } else {
        ID_SET_EACH (id, &choice.ids)
            print_job(command, id);
    }
    id_set_free(&plan.unstarted);
    id_set_free(&choice.ids);
    return 0;
}

int verb_logs(const invocation *command) {
    return write_logs(command, option_is_on(command, "follow"));
}

int verb_follow(const invocation *command) {
    return write_logs(command, true);
}
