#include "daemon/jobs/resource_report.h"

#include "daemon/jobs/report.h"
#include "daemon/jobs/visibility.h"
#include "daemon/os/containment.h"
#include "daemon/pools/pools.h"
#include "daemon/pools/resources.h"
#include "proto/base/members.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/needs.h"

static json_t *describe_amounts(const ledger *book, const char *machine) {
    json_t *resources = json_object();
    NEEDS_EACH (each, machine)
        json_object_set_new(resources, each.name,
                            json_pack("{sososo*}", "total", needs_amount_to_json(each.amount), "inUse",
                                      needs_amount_to_json(ledger_used(book, ledger_index(book, each.name))), "devices",
                                      each.devices ? needs_devices_to_json(&each) : NULL));
    return resources;
}

/* Each running job's id, with the text of what it holds. */
static json_t *list_holders(const ledger *book) {
    json_t *holders = json_array();
    const ledger_entry *entry;
    LIST_FOREACH (entry, &book->entries, link) {
        buffer held = {0};
        needs_add_without(&held, entry->text.data, entry->lends_cpus ? CPUS : "");
        json_int_t id = task_id(CONTAINER_OF(entry, grant, held)->task);
        json_array_append_new(holders, json_pack("{sIss?}", "id", id, "held", held.data));
        buffer_free(&held);
    }
    return holders;
}

/* `holders` may be NULL. */
static json_t *take_snapshot(json_t **holders) {
    buffer machine = {0};
    buffer note = {0};
    resources_copy(&machine);
    const ledger *book = &executors_lock()->supplies.ledger;
    json_t *resources = describe_amounts(book, machine.data);
    if (holders)
        *holders = list_holders(book);
    executors_unlock();
    if (resources_explain_gpus(&note))
        json_object_set_new(json_object_get(resources, GPUS), "total", json_null());
    if (note.size)
        json_object_set_new(json_object_get(resources, GPUS), "note", text_to_json_escaped(note.data));
    buffer_free(&machine);
    buffer_free(&note);
    return resources;
}

json_t *resource_report_amounts(void) {
    return take_snapshot(NULL);
}

static json_t *user_of(const job_row *job) {
    json_t *report = report_job(job, 0);
    json_t *user = json_incref(json_object_get(report, "user"));
    json_decref(report);
    return user;
}

/* The job's id is shown only to one who may see it. */
static void add_holder(json_t *resources, const job_row *job, bool is_seen, const char *held) {
    NEEDS_EACH (each, held) {
        json_t *resource = json_object_get(resources, each.name); /* a reload may have removed it */
        if (!each.amount || !resource)
            continue;
        if (!is_seen && !json_object_get(resource, "others"))
            json_object_set_new(resource, "others", json_array());
        json_array_append_new(json_object_get(resource, is_seen ? "jobs" : "others"),
                              json_pack("{sososo*}", is_seen ? "id" : "user",
                                        is_seen ? json_integer(job->id) : user_of(job), "amount",
                                        needs_amount_to_json(each.amount), "devices",
                                        each.devices ? needs_devices_to_json(&each) : NULL));
    }
}

static json_t *describe_containment(void) {
    const char *why_not = containment_why_not();
    return json_pack("{sbsbsbsbso}", "enabled", !why_not, MEMORY, containment_has("memory"), CPUS,
                     containment_has("cpu"), "processLimit", containment_has("pids"), "reason",
                     why_not ? text_to_json_escaped(why_not) : json_null());
}

json_t *resource_report_whole(int64_t viewer) {
    json_t *holders;
    json_t *resources = take_snapshot(&holders);
    const char *name;
    json_t *each;
    json_object_foreach (resources, name, each)
        json_object_set_new(each, "jobs", json_array());
    job_row job;
    problem unseen;
    for (size_t index = json_array_size(holders); index--;) { /* the earliest first */
        const json_t *holder = json_array_get(holders, index);
        bool is_seen = visibility_load_job(integer_at(holder, "id"), viewer, &job, &unseen);
        if (is_seen || store_job_load(integer_at(holder, "id"), &job))
            add_holder(resources, &job, is_seen, text_at(holder, "held"));
    }
    json_decref(holders);
    return json_pack("{soso}", "resources", resources, "containment", describe_containment());
}

json_t *resource_report_for_agent(void) {
    bool are_gpus_pending = resources_watch_gpus();
    buffer machine = {0};
    resources_copy(&machine);
    const ledger *book = &executors_lock()->supplies.ledger;
    json_t *resources = describe_amounts(book, machine.data);
    NEEDS_EACH (each, machine.data)
        json_object_set_new(json_object_get(resources, each.name), "available",
                            needs_amount_to_json(book->available[ledger_index(book, each.name)]));
    executors_unlock();
    if (are_gpus_pending)
        json_object_set_new(json_object_get(resources, GPUS), "total", json_null());
    buffer_free(&machine);
    return json_pack("{soso}", "resources", resources, "containment", describe_containment());
}
