#include "daemon/cluster/node_report.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/claim_budget.h"
#include "daemon/cluster/local.h"
#include "daemon/os/accounts.h"
#include "proto/base/members.h"
#include "proto/base/text.h"
#include "proto/needs.h"
#include "proto/version.h"

static json_t *pick(const json_t *object, const char *const *keys) {
    json_t *chosen = json_object();
    for (; *keys; keys++)
        json_object_set(chosen, *keys, json_object_get(object, *keys));
    return chosen;
}

/* `needs` are what each job takes there, and `ownNeeds` those of them that the pool's settings name. */
static json_t *describe_pools(void) {
    static const char *const figures[] = {
        "poolSize",        "activeCount",   "taskCount",         "completedTaskCount", "queueSize",
        "largestPoolSize", "rejectedCount", "corePoolSize",      "maximumPoolSize",    "paused",
        "runState",        "order",         "maxRunningPerUser", "interpreter",        NULL};
    json_t *report = json_object();
    const char *name;
    const json_t *pool;
    json_object_foreach (local.pools, name, pool) {
        if (!claim_budget_is_shared(name))
            continue;
        json_t *chosen = pick(pool, figures);
        json_object_set_new(chosen, "workers", json_integer(claim_budget_workers(pool)));
        json_object_set(chosen, "needs", json_object_get(json_object_get(local.facts, "poolNeeds"), name));
        if (json_object_size(json_object_get(pool, "needs")))
            json_object_set(chosen, "ownNeeds", json_object_get(pool, "needs"));
        json_object_set_new(report, name, chosen);
    }
    return report;
}

static int64_t hundredths_at(const json_t *object, const char *key) {
    return (int64_t)(json_number_value(json_object_get(object, key)) * WHOLE + 0.5);
}

/* The daemon does not count the claims that have yet to start. */
static json_t *free_amount(const char *name, const json_t *resource) {
    int64_t amount = hundredths_at(resource, "available");
    EACH_CLAIM (each)
        if (!each->has_started && !each->has_ended)
            amount -= hundredths_at(json_object_get(each->about, "held"), name);
    return amount % WHOLE ? json_real((double)amount / WHOLE) : json_integer(amount / WHOLE);
}

static void add_resources(json_t *about) {
    json_t *resources = json_object();
    json_t *totals = json_object();
    json_t *free = json_object();
    const char *name;
    const json_t *each;
    json_object_foreach (json_object_get(local.facts, "resources"), name, each) {
        json_object_set_new(resources, name, pick(each, (const char *[]){"total", "inUse", "devices", NULL}));
        json_object_set_new(totals, name, needs_amount_to_json(hundredths_at(each, "total")));
        json_object_set_new(free, name, free_amount(name, each));
    }
    json_object_update_new(about, json_pack("{sososo}", "resources", resources, "totals", totals, "free", free));
}

json_t *node_report_create(json_t *refused_users) {
    json_t *about =
        pick(local.facts, (const char *[]){"containment", "notifiers", "maxWorkersPerUser", "maxBytesPerUser", NULL});
    json_t *labels = json_array();
    BUFFER_EACH_WORD (label, &agent.labels)
        json_array_append_new(labels, json_string(label));
    socket_rules rules;
    agent_rules(&rules);
    json_object_update_new(about, json_pack("{sssososOso}", "version", JOBD_VERSION, "user",
                                            text_to_json_escaped(account_of_owner()->name), "labels", labels,
                                            "refusedUsers", refused_users, "maxJobsPerUser",
                                            field_number_to_json(FIELD_INTEGER, rules.max_jobs_per_user)));
    add_resources(about);
    return json_pack("{soso}", "pools", describe_pools(), "about", about);
}
