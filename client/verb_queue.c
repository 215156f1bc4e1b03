/* queue and resources. */
#include "client/job_choice.h"
#include "client/link.h"
#include "client/screen/job_table.h"
#include "client/screen/table.h"
#include "client/verbs.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/needs.h"

#include <sys/param.h>

enum { USUAL_LIMIT = 100, MOST_HOLDERS_SHOWN = 20 };

static daemon_link jobd;

static void add_job(table *rows, const json_t *job, bool shows_user) {
    const char *state = text_at(job, "state");
    describe_value(table_add(rows, PLAIN), json_object_get(job, "id"));
    buffer_add_text(table_add(rows, colour_of_state(state)), state);
    describe_value(table_add(rows, PLAIN), json_object_get(job, "position"));
    describe_value(table_add(rows, PLAIN), json_object_get(job, "pool"));
    if (has_text(job, "state", "running"))
        describe_value(table_add(rows, PLAIN), json_object_get(job, "node"));
    else
        describe_list(table_add(rows, PLAIN), json_object_get(job, "on"), " ");
    describe_value(table_add(rows, PLAIN), shows_user ? json_object_get(job, "user") : NULL);
    describe_run_time(table_add(rows, PLAIN), job);
    buffer *needs = table_add(rows, PLAIN);
    describe_needs(needs, json_object_get(job, "needs"));
    const char *name;
    const json_t *granted;
    json_object_foreach (json_object_get(job, "granted"), name, granted) {
        if (json_array_size(granted)) {
            buffer_add_text(needs, " on ");
            describe_amount(needs, name, granted);
        }
    }
    for (size_t i = 0; i < json_array_size(json_object_get(job, "locks")); i++) {
        buffer_add_text(needs, needs->size ? " lock=" : "lock=");
        describe_value(needs, json_array_get(json_object_get(job, "locks"), i));
    }
    describe_value(table_add(rows, PLAIN), json_object_get(job, "reason"));
    describe_value(table_add(rows, PLAIN), json_object_get(job, "name"));
    describe_program(table_add(rows, PLAIN), job);
}

static void print_queue(const json_t *jobs) {
    static const table_column columns[] = {{"ID", true, 0},    {"STATE", false, 0},   {"PLACE", true, 1},
                                           {"POOL", false, 4}, {"NODE", false, 1},    {"USER", false, 2},
                                           {"TIME", true, 3},  {"NEEDS", false, 1},   {"REASON", false, TABLE_GROWS},
                                           {"NAME", false, 5}, {"COMMAND", false, 0}, {0}};
    table rows = {.columns = columns};
    bool shows_user = job_table_has_several_users(jobs);
    for (size_t i = 0; i < json_array_size(jobs); i++)
        add_job(&rows, json_array_get(jobs, i), shows_user);
    table_print(&rows);
}

static void print_users(const json_t *users) {
    static const table_column columns[] = {{"USER", false, 0},  {"RUNNING", true, 0}, {"QUEUED", true, 0},
                                           {"STORED", true, 1}, {"HOLDS", false, 0},  {0}};
    table rows = {.columns = columns};
    size_t index;
    const json_t *user;
    json_array_foreach (users, index, user) {
        describe_value(table_add(&rows, PLAIN), json_object_get(user, "user"));
        describe_value(table_add(&rows, PLAIN), json_object_get(user, "running"));
        describe_value(table_add(&rows, PLAIN), json_object_get(user, "queued"));
        describe_amount(table_add(&rows, PLAIN), MEMORY, json_object_get(user, "storedBytes"));
        describe_needs(table_add(&rows, PLAIN), json_object_get(user, "held"));
    }
    putchar('\n');
    table_print(&rows);
}

int verb_queue(const invocation *command) {
    int64_t limit = option_is_on(command, "all") ? UNBOUNDED : option_number(command, "limit", FIELD_INTEGER);
    json_t *request =
        json_pack("{ssso}", "op", "queue", "limit", field_number_to_json(FIELD_INTEGER, value_or(limit, USUAL_LIMIT)));
    job_choice_add_to(request, command, &jobd);
    json_t *reply = link_call(&jobd, request);
    const json_t *jobs = json_object_get(reply, "jobs");
    if (option_is_on(command, "json"))
        print_json(jobs);
    else if (json_array_size(jobs))
        print_queue(jobs);
    else
        say("no unfinished jobs");
    if (is_true_at(reply, "isShared") && !option_is_on(command, "json"))
        print_users(json_object_get(reply, "users"));
    if (is_true_at(reply, "more") && (limit == UNBOUNDED || (limit == UNSET && !option_is_on(command, "json"))))
        say("these are the first %zu; %s", json_array_size(jobs),
            limit == UNSET ? "--limit N or --all shows more" : "a filter such as --pool shows others");
    json_decref(reply);
    return 0;
}

static void describe_holders(buffer *out, const char *name, const json_t *jobs) {
    for (size_t i = 0; i < MIN(json_array_size(jobs), MOST_HOLDERS_SHOWN); i++) {
        const json_t *job = json_array_get(jobs, i);
        const json_t *devices = json_object_get(job, "devices");
        buffer_format(out, "%sjob %lld: ", i ? "; " : "", (long long)integer_at(job, "id"));
        describe_amount(out, name, json_object_get(job, "amount"));
        buffer_add_text(out, devices ? " on " : "");
        describe_amount(out, name, devices);
    }
    if (json_array_size(jobs) > MOST_HOLDERS_SHOWN)
        buffer_format(out, " and %zu more", json_array_size(jobs) - MOST_HOLDERS_SHOWN);
}

/* `notes` has each sentence once, with the nodes for which it holds. It empties `sentence`. */
static void add_note(json_t *notes, buffer *sentence, const char *node) {
    if (!json_object_get(notes, sentence->data))
        json_object_set_new(notes, sentence->data, json_array());
    if (node)
        json_array_append_new(json_object_get(notes, sentence->data), json_string(node));
    buffer_free(sentence);
}

static void add_cause(json_t *notes, const char *lead, const json_t *cause, const char *node) {
    if (!cause || json_is_null(cause))
        return;
    buffer sentence = {0};
    buffer_format(&sentence, "%s: ", lead);
    describe_value(&sentence, cause);
    add_note(notes, &sentence, node);
}

static void add_notes(json_t *notes, const json_t *machine, const char *node) {
    const json_t *gpus = json_object_get(json_object_get(machine, "resources"), GPUS);
    const json_t *containment = json_object_get(machine, "containment");
    add_cause(notes, "No GPU is known", json_object_get(gpus, "note"), node);
    add_cause(notes, "Needs are only counted, not enforced", json_object_get(containment, "reason"), node);
    if (!is_true_at(containment, "enabled"))
        return;
    buffer sentence = {0};
    buffer_format(&sentence, "Jobs are held to their memory%s%s",
                  is_true_at(containment, CPUS) ? ", their share of the CPUs" : "",
                  is_true_at(containment, "processLimit") ? " and their pool's processLimit" : "");
    add_note(notes, &sentence, node);
}

static void print_notes(json_t *notes) {
    const char *sentence;
    const json_t *nodes;
    json_object_foreach (notes, sentence, nodes) {
        buffer names = {0};
        describe_list(&names, nodes, ", ");
        printf("\n%s%s%s.\n", names.size ? names.data : "", names.size ? ": " : "", sentence);
        buffer_free(&names);
    }
}

/* `node` is NULL for a single daemon. */
static void add_machine(table *rows, json_t *notes, const json_t *machine, const char *node) {
    const char *name;
    const json_t *each;
    json_object_foreach (json_object_get(machine, "resources"), name, each) {
        text_escape(table_add(rows, PLAIN), node, node ? strlen(node) : 0);
        text_escape(table_add(rows, PLAIN), name, strlen(name));
        describe_amount(table_add(rows, PLAIN), name, json_object_get(each, "total"));
        describe_amount(table_add(rows, PLAIN), name, json_object_get(each, "inUse"));
        describe_amount(table_add(rows, PLAIN), name, json_object_get(each, "devices"));
        describe_holders(table_add(rows, PLAIN), name, json_object_get(each, "jobs"));
    }
    add_notes(notes, machine, node);
}

static int compare_names(const void *one, const void *other) {
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* By name, as `node list` has them. The database puts short keys first. */
static void add_nodes(table *rows, json_t *notes, json_t *nodes) {
    const char **names = memory_zeroed((json_object_size(nodes) + 1) * sizeof *names);
    size_t count = 0;
    const char *name;
    const json_t *machine;
    json_object_foreach (nodes, name, machine)
        names[count++] = name;
    qsort(names, count, sizeof *names, compare_names);
    for (size_t i = 0; i < count; i++)
        add_machine(rows, notes, json_object_get(nodes, names[i]), names[i]);
    free(names);
}

static void print_resources(const json_t *reply) {
    static const table_column columns[] = {{"NODE", false, 0},
                                           {"RESOURCE", false, 0},
                                           {"TOTAL", true, 0},
                                           {"IN USE", true, 0},
                                           {"DEVICES", false, 1},
                                           {"JOBS", false, 0},
                                           {0}};
    table rows = {.columns = columns};
    json_t *notes = json_object();
    if (json_object_get(reply, "nodes"))
        add_nodes(&rows, notes, json_object_get(reply, "nodes"));
    else
        add_machine(&rows, notes, reply, NULL);
    if (rows.cell_count)
        table_print(&rows);
    else
        say("no node is live");
    print_notes(notes);
    json_decref(notes);
}

int verb_resources(const invocation *command) {
    require_words(command, 0, 0);
    json_t *reply = link_call(&jobd, json_pack("{ss}", "op", "resources"));
    (option_is_on(command, "json") ? print_json : print_resources)(reply);
    json_decref(reply);
    return 0;
}
