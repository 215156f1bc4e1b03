/* lease: a cluster's agent renews the node's lease, and learns what the node can take. It may run on the event loop. */
#include "daemon/attempts/lease.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/resource_report.h"
#include "daemon/os/accounts.h"
#include "daemon/os/active_config.h"
#include "daemon/pools/pools.h"
#include "daemon/server/handlers.h"
#include "proto/base/text.h"
#include "proto/needs.h"
#include "proto/version.h"

static json_t *describe_pool_needs(void) {
    json_t *by_pool = json_object();
    pools_lock();
    executors_lock();
    POOLS_EACH (each) {
        buffer needs = {0};
        queues_needs_of(executor_place(pool_executor(each)), NO_DEMAND, &needs);
        if (needs.size)
            json_object_set_new(by_pool, pool_name(each), needs_to_json(needs.data));
        buffer_free(&needs);
    }
    executors_unlock();
    pools_unlock();
    return by_pool;
}

static int64_t most_workers_per_user(void) {
    int64_t most = executors_lock()->most_for_each_user;
    executors_unlock();
    return most;
}

static call_status op_lease(call *self) {
    if (self->arguments.ends_at != UNSET)
        lease_set_end(self->arguments.ends_at);
    call_reply(self, json_pack("{sssososososo}", "version", JOBD_VERSION, "user",
                               text_to_json_escaped(account_of_owner()->name), "poolNeeds", describe_pool_needs(),
                               "notifiers", active_config_notifier_names(), "maxWorkersPerUser",
                               field_number_to_json(FIELD_INTEGER, most_workers_per_user()), "maxBytesPerUser",
                               field_number_to_json(FIELD_SIZE, quota_byte_limit())));
    json_object_update_new(self->reply, resource_report_for_agent());
    return CALL_REPLIED;
}

const op_handler LEASE_HANDLERS[] = {
    {"lease", op_lease, .needs_no_store = true},
    {0},
};
