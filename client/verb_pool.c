/* stats, and the pool verbs. */
#include "client/link.h"
#include "client/screen/table.h"
#include "client/verbs.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/job_spec.h"
#include "proto/pool_settings.h"
#include "proto/prometheus.h"

#include <inttypes.h>

static const char *const COUNTS[] = {"poolSize",  "activeCount",     "taskCount",    "completedTaskCount",
                                     "queueSize", "largestPoolSize", "rejectedCount"};

static daemon_link jobd;

static json_t *pool_request(const char *op, const char *name) {
    return json_pack("{ssso*}", "op", op, "pool", name ? text_to_json(name, strlen(name)) : NULL);
}

static void print_entry(const char *name, buffer *value) {
    if (value->size)
        printf("%-23s %s\n", name, value->data);
    buffer_free(value);
}

static void add_run_state(buffer *out, const json_t *pool) {
    buffer_format(out, "%s%s", text_at(pool, "runState"), is_true_at(pool, "paused") ? ", paused" : "");
}

static void print_counts(const json_t *stats) {
    buffer value = {0};
    for (size_t i = 0; i < COUNT_OF(COUNTS); i++) {
        describe_value(&value, json_object_get(stats, COUNTS[i]));
        print_entry(COUNTS[i], &value);
    }
    add_run_state(&value, stats);
    print_entry("runState", &value);
}

static void print_pools(json_t *pools) {
    static const table_column columns[] = {{"POOL", false, 0},
                                           {"WORKERS", true, 0},
                                           {"CORE", true, 3},
                                           {"MAX", true, 2},
                                           {"ACTIVE", true, 0},
                                           {"QUEUED", true, 0},
                                           {"CAPACITY", true, 4},
                                           {"COMPLETED", true, 1},
                                           {"REJECTED", true, 5},
                                           {"STATE", false, 0},
                                           {0}};
    static const char *const keys[] = {"poolSize",  "corePoolSize",  "maximumPoolSize",    "activeCount",
                                       "queueSize", "queueCapacity", "completedTaskCount", "rejectedCount"};
    table rows = {.columns = columns};
    const char *name;
    json_t *pool;
    json_object_foreach (pools, name, pool) {
        buffer_add_text(table_add(&rows, PLAIN), name);
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            describe_value(table_add(&rows, PLAIN), json_object_get(pool, keys[i]));
        bool runs = has_text(pool, "runState", "RUNNING") && !is_true_at(pool, "paused");
        add_run_state(table_add(&rows, runs ? GREEN : YELLOW), pool);
    }
    table_print(&rows);
}

static int print_metrics(const invocation *command) {
    if (option_is_on(command, "pool") || option_is_on(command, "json"))
        usage_error(command, "--prometheus goes with neither --pool nor --json");
    json_t *figures = link_call(&jobd, json_pack("{ss}", "op", "metrics"));
    buffer text = {0};
    prometheus_format(&text, figures);
    fwrite(text.data, 1, text.size, stdout);
    buffer_free(&text);
    json_decref(figures);
    return 0;
}

int verb_stats(const invocation *command) {
    require_words(command, 0, 0);
    if (option_is_on(command, "prometheus"))
        return print_metrics(command);
    json_t *stats = link_call(&jobd, pool_request("stats", option_value(command, "pool")));
    json_t *pools = json_object_get(stats, "pools");
    if (option_is_on(command, "json")) {
        print_json(stats);
    } else {
        print_counts(stats);
        if (json_object_size(pools) > 1) {
            putchar('\n');
            print_pools(pools);
        }
    }
    json_decref(stats);
    return 0;
}

int verb_pool_list(const invocation *command) {
    require_words(command, 0, 0);
    json_t *reply = link_call(&jobd, pool_request("pool.list", NULL));
    json_t *listed = json_array();
    const char *name;
    json_t *pool;
    json_object_foreach (json_object_get(reply, "pools"), name, pool) {
        json_t *named = json_pack("{ss}", "name", name);
        json_object_update(named, pool);
        json_array_append_new(listed, named);
    }
    if (option_is_on(command, "json"))
        print_json(listed);
    else
        print_pools(json_object_get(reply, "pools"));
    json_decref(listed);
    json_decref(reply);
    return 0;
}

static void print_settings(const json_t *pool) {
    for (const field *setting = POOL_FIELDS; setting->name; setting++) {
        buffer value = {0};
        describe_field(&value, setting, json_object_get(pool, setting->name));
        print_entry(setting->name, &value);
    }
}

int verb_pool_show(const invocation *command) {
    require_words(command, 0, 1);
    json_t *pool = link_call(&jobd, pool_request("pool.show", command->word_count ? command->words[0] : DEFAULT_POOL));
    json_object_del(pool, "pools");
    if (option_is_on(command, "json")) {
        print_json(pool);
    } else {
        print_counts(pool);
        putchar('\n');
        print_settings(pool);
    }
    json_decref(pool);
    return 0;
}

static void add_setting(const invocation *command, json_t *settings, char *assignment) {
    char *value = strchr(assignment, '=');
    if (!value)
        usage_error(command, "expected KEY=VALUE, not \"%s\"", assignment);
    *value++ = '\0';
    pool_settings parsed;
    fields_init(POOL_FIELDS, &parsed);
    problem why;
    const field *setting = field_find_loosely(POOL_FIELDS, assignment, "setting", &why);
    /* An empty value goes back to the config file's, or turns a hook off. */
    if (!setting || ((*value || pool_settings_is_hook(setting)) && !field_parse_text(setting, &parsed, value, &why)))
        usage_error(command, "%s", why.message);
    json_object_set_new(settings, setting->name, field_to_json(setting, &parsed));
    fields_free(POOL_FIELDS, &parsed);
}

int verb_pool_set(const invocation *command) {
    size_t first = command->word_count && !strchr(command->words[0], '=');
    require_words(command, first + 1, SIZE_MAX);
    json_t *settings = json_object();
    for (size_t i = first; i < command->word_count; i++)
        add_setting(command, settings, command->words[i]);
    json_t *request = pool_request("pool.set", first ? command->words[0] : DEFAULT_POOL);
    json_object_set_new(request, "settings", settings);
    json_decref(link_call(&jobd, request));
    return 0;
}

int verb_pool_control(const invocation *command) {
    require_words(command, command->verb->needs_word, 1);
    json_t *request = pool_request(command->verb->op, command->word_count ? command->words[0] : DEFAULT_POOL);
    if (option_is_on(command, "now"))
        json_object_set_new(request, "now", json_true());
    json_t *reply = link_call(&jobd, request);
    const json_t *cancelled = json_object_get(reply, "cancelled");
    if (option_is_on(command, "json"))
        print_json(reply);
    else
        for (size_t i = 0; i < json_array_size(cancelled); i++)
            printf("%" PRId64 "\n", (int64_t)json_integer_value(json_array_get(cancelled, i)));
    json_decref(reply);
    return 0;
}
