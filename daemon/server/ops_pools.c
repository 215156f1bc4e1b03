/* stats, metrics, and the ops that change a pool. Without `pool`, those mean the default pool. */
#include "daemon/pools/pool_control.h"
#include "daemon/server/metrics.h"
#include "daemon/server/ops.h"

static const char *named_pool(const call *self) {
    return self->arguments.pool.data ? self->arguments.pool.data : DEFAULT_POOL;
}

static pool *find_pool(call *self) {
    return pools_require(named_pool(self), &self->why);
}

static call_status conclude(call *self, bool succeeded) {
    return succeeded ? call_reply(self, NULL) : call_fail(self);
}

call_status op_stats(call *self) {
    json_t *stats = pools_stats(self->arguments.pool.data, self->client->is_owner, &self->why);
    return stats ? call_reply(self, stats) : call_fail(self);
}

call_status op_metrics(call *self) {
    return call_reply(self, metrics_gather(call_viewer(self)));
}

call_status op_pool_set(call *self) {
    return conclude(self, field_check_name(named_pool(self), &self->why) &&
                              pool_control_set(named_pool(self), self->arguments.settings, &self->why));
}

call_status op_pool_reset(call *self) {
    pool *target = find_pool(self);
    return conclude(self, target && pool_control_reset(target, &self->why));
}

static call_status set_paused(call *self, bool paused) {
    pool *target = find_pool(self);
    if (target)
        pool_control_pause(target, paused);
    return conclude(self, target);
}

call_status op_pool_pause(call *self) {
    return set_paused(self, true);
}

call_status op_pool_resume(call *self) {
    return set_paused(self, false);
}

call_status op_pool_prestart(call *self) {
    pool *target = find_pool(self);
    return target ? call_reply(self, json_pack("{sI}", "started", (json_int_t)executor_prestart(target->executor)))
                  : call_fail(self);
}

call_status op_pool_shutdown(call *self) {
    pool *target = find_pool(self);
    if (!target)
        return call_fail(self);
    id_set cancelled = {0};
    pool_control_shutdown(target, self->arguments.now == true, &cancelled);
    json_t *ids = json_array();
    ID_SET_EACH (id, &cancelled)
        json_array_append_new(ids, json_integer(id));
    id_set_free(&cancelled);
    return call_reply(self, json_pack("{so}", "cancelled", ids));
}

call_status op_pool_start(call *self) {
    pool *target = find_pool(self);
    return conclude(self, target && pool_control_start(target, &self->why));
}

call_status op_pool_delete(call *self) {
    pool *target = find_pool(self);
    return conclude(self, target && pool_control_delete(target, &self->why));
}
