/* The node verbs, for a cluster. */
#include "client/link.h"
#include "client/screen/job_table.h"
#include "client/screen/table.h"
#include "client/verbs.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/base/units.h"

#include <sys/param.h>

enum { DRAIN_POLL_MS = 200 };

static daemon_link cluster;

static void describe_load(buffer *out, json_t *pools) {
    const char *name;
    const json_t *pool;
    json_object_foreach (pools, name, pool) {
        buffer_add_text(out, out->size ? ", " : "");
        text_escape(out, name, strlen(name));
        buffer_format(out, " %lld/", (long long)integer_at(pool, "activeCount"));
        describe_value(out, json_object_get(pool, "maximumPoolSize"));
        buffer_add_text(out, !has_text(pool, "runState", "RUNNING") ? " shut down"
                             : is_true_at(pool, "paused")           ? " paused"
                                                                    : "");
    }
}

/* One that the node has none of is left out. */
static void describe_resources(buffer *out, json_t *resources) {
    const char *name;
    const json_t *each;
    json_object_foreach (resources, name, each) {
        if (json_number_value(json_object_get(each, "total")) <= 0)
            continue;
        buffer_add_text(out, out->size ? ", " : "");
        text_escape(out, name, strlen(name));
        buffer_add_text(out, " ");
        describe_use(out, name, each);
    }
}

static void add_row(table *rows, const json_t *node) {
    bool is_live = is_true_at(node, "live");
    bool is_draining = is_true_at(node, "draining");
    describe_value(table_add(rows, PLAIN), json_object_get(node, "name"));
    buffer_add_text(table_add(rows, !is_live      ? RED
                                    : is_draining ? YELLOW
                                                  : GREEN),
                    !is_live                     ? "gone"
                    : !is_draining               ? "live"
                    : integer_at(node, "claims") ? "draining"
                                                 : "drained");
    describe_value(table_add(rows, PLAIN), json_object_get(node, "claims"));
    buffer_format(table_add(rows, PLAIN), "%s ago",
                  units_format_duration(MAX(0, clock_wall_ms() - value_or(time_at(node, "lastHeartbeatAt"), 0))).text);
    describe_value(table_add(rows, PLAIN), json_object_get(node, "version"));
    describe_list(table_add(rows, PLAIN), json_object_get(node, "labels"), " ");
    describe_resources(table_add(rows, PLAIN), is_live ? json_object_get(node, "resources") : NULL);
    describe_load(table_add(rows, PLAIN), is_live ? json_object_get(node, "pools") : NULL);
}

int verb_node_list(const invocation *command) {
    static const table_column columns[] = {{"NODE", false, 0},
                                           {"STATE", false, 0},
                                           {"JOBS", true, 0},
                                           {"HEARTBEAT", true, 3},
                                           {"VERSION", false, 2},
                                           {"LABELS", false, 1},
                                           {"RESOURCES", false, TABLE_GROWS},
                                           {"POOLS", false, 0},
                                           {0}};
    require_words(command, 0, 0);
    json_t *reply = link_call(&cluster, json_pack("{ss}", "op", "node.list"));
    const json_t *nodes = json_object_get(reply, "nodes");
    if (option_is_on(command, "json")) {
        print_json(nodes);
    } else {
        table rows = {.columns = columns};
        for (size_t i = 0; i < json_array_size(nodes); i++)
            add_row(&rows, json_array_get(nodes, i));
        table_print(&rows);
    }
    json_decref(reply);
    return 0;
}

/* The jobs of a node that is gone are taken from it, so its having none proves nothing. */
static int64_t count_claims_left(const char *name) {
    json_t *reply = link_call(&cluster, json_pack("{ss}", "op", "node.list"));
    const json_t *nodes = json_object_get(reply, "nodes");
    const json_t *node;
    for (size_t i = 0; (node = json_array_get(nodes, i)) && !has_text(node, "name", name);)
        i++;
    if (!node)
        die("node %s was removed while it drained", name);
    if (!is_true_at(node, "draining"))
        die("node %s was resumed, and takes jobs again", name);
    if (!is_true_at(node, "live"))
        die("node %s is gone, so its jobs may still be running there; it will take no more when it is back", name);
    int64_t claims = integer_at(node, "claims");
    json_decref(reply);
    return claims;
}

static void await_drain(const char *name) {
    int64_t claims = count_claims_left(name);
    if (claims)
        say("waiting for %lld job%s on node %s", (long long)claims, claims == 1 ? "" : "s", name);
    for (; claims; claims = count_claims_left(name))
        clock_sleep_ms(DRAIN_POLL_MS);
}

int verb_node_control(const invocation *command) {
    require_words(command, command->verb->needs_word, 1);
    const char *name = command->word_count ? command->words[0] : NULL;
    json_t *request =
        json_pack("{ssso*}", "op", command->verb->op, "node", name ? text_to_json(name, strlen(name)) : NULL);
    link_add_token(request);
    json_t *reply = link_call(&cluster, request);
    if (option_is_on(command, "wait"))
        await_drain(name ? name : text_at(reply, "node"));
    json_decref(reply);
    return 0;
}
