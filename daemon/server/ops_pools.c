/* stats, metrics, and the ops that change a pool. Without `pool`, those mean the default pool. */
#include "daemon/jobs/drain.h"
#include "daemon/pools/notice_pool.h"
#include "daemon/pools/pool_control.h"
#include "daemon/pools/pool_stats.h"
#include "daemon/pools/wide_pool.h"
#include "daemon/server/handlers.h"
#include "daemon/server/metrics.h"
#include "proto/attention.h"
#include "proto/frame.h"

#include <sys/param.h>

static const char *named_pool(const call *self) {
    return self->arguments.pool.data ? self->arguments.pool.data : DEFAULT_POOL;
}

static pool *find_pool(call *self) {
    return notice_pool_check_is_other(named_pool(self), &self->why) ? pools_require(named_pool(self), &self->why)
                                                                    : NULL;
}

static pool *find_pool_to_change(call *self) {
    return wide_pool_check_is_other(named_pool(self), &self->why) ? find_pool(self) : NULL;
}

static call_status conclude(call *self, bool succeeded) {
    return succeeded ? call_reply(self, NULL) : call_fail(self);
}

static call_status op_stats(call *self) {
    json_t *stats = pool_stats_report(self->arguments.pool.data, self->client->is_owner, &self->why);
    return stats ? call_reply(self, stats) : call_fail(self);
}

static call_status op_metrics(call *self) {
    json_t *figures = metrics_gather(call_viewer(self));
    attention_add_concerns(figures);
    return call_reply(self, figures);
}

/* A pool grows past its core size only once its queue is full. */
static json_t *warn_of_idle_maximum(const call *self) {
    const pool_settings *now = pool_settings_of(pools_find(named_pool(self)));
    const json_t *changed = self->arguments.settings;
    if (json_object_get(changed, "corePoolSize") || !json_object_get(changed, "maximumPoolSize") ||
        now->growth == POOL_EAGER || now->queue_capacity != UNBOUNDED || now->maximum_size <= now->core_size)
        return NULL;
    return json_pack("{so}", "warning",
                     json_sprintf("pool %s still runs only %lld at once: it grows past corePoolSize when its queue is "
                                  "full, and that is unbounded. Raise corePoolSize too, or set growth=eager",
                                  named_pool(self), (long long)MAX(now->core_size, 1)));
}

static call_status op_pool_set(call *self) {
    const char *name = named_pool(self);
    bool is_set = notice_pool_check_is_other(name, &self->why) && wide_pool_check_is_other(name, &self->why) &&
                  field_check_name(name, &self->why) && (self->arguments.create != false || find_pool(self)) &&
                  pool_control_set(name, self->arguments.settings, &self->why);
    return is_set ? call_reply(self, warn_of_idle_maximum(self)) : call_fail(self);
}

static call_status op_pool_reset(call *self) {
    pool *target = find_pool_to_change(self);
    return conclude(self, target && pool_control_reset(target, &self->why));
}

static call_status set_paused(call *self, bool paused) {
    pool *target = find_pool_to_change(self);
    if (target)
        pool_control_pause(target, paused);
    return conclude(self, target);
}

static call_status op_pool_pause(call *self) {
    return set_paused(self, true);
}

static call_status op_pool_resume(call *self) {
    return set_paused(self, false);
}

static void prestart(void *subject, int64_t unused) {
    (void)unused;
    call *self = subject;
    const pool *target = pools_find(named_pool(self)); /* a later request may have deleted it */
    call_reply(self, json_pack("{sI}", "started", (json_int_t)(target ? executor_prestart(pool_executor(target)) : 0)));
}

static call_status op_pool_prestart(call *self) {
    if (!find_pool(self))
        return call_fail(self);
    store_after_commit(prestart, self, 0);
    return CALL_REPLIED;
}

static void list_cancelled(call *self) {
    const id_set *cancelled = &self->ids;
    buffer_add_text(&self->line, "{\"ok\":true,\"cancelled\":[");
    ID_SET_EACH (id, cancelled) {
        buffer_add_text(&self->line, id > cancelled->ranges->first ? "," : "");
        frame_add_id(&self->line, id);
    }
    buffer_add_text(&self->line, "]}\n");
}

static call_status op_pool_shutdown(call *self) {
    pool *target = find_pool(self);
    if (!target)
        return call_fail(self);
    id_set_free(&self->ids);
    if (wide_pool_behind(target))
        drain_pool(wide_pool_behind(target), self->arguments.now == true, &self->ids);
    drain_pool(target, self->arguments.now == true, &self->ids);
    call_conclude_in(self, BLOCKING_JSON, list_cancelled);
    return CALL_REPLIED;
}

static call_status op_pool_start(call *self) {
    pool *target = find_pool(self);
    pool *wide = target ? wide_pool_behind(target) : NULL;
    return conclude(self, target && (!wide || pool_control_start(wide, &self->why)) &&
                              pool_control_start(target, &self->why));
}

static call_status op_pool_delete(call *self) {
    pool *target = find_pool_to_change(self);
    return conclude(self, target && pool_control_delete(target, &self->why));
}

const op_handler POOL_HANDLERS[] = {
    {"stats", op_stats, .needs_no_store = true, .reply_size = JOB_REPLY_SIZE},
    {"pool.list", op_stats, .needs_no_store = true, .reply_size = JOB_REPLY_SIZE},
    {"pool.show", op_stats, .needs_no_store = true, .reply_size = JOB_REPLY_SIZE},
    {"metrics", op_metrics, .goes_alone = true},
    {"pool.set", op_pool_set, .is_audited = true},
    {"pool.reset", op_pool_reset, .is_audited = true},
    {"pool.pause", op_pool_pause, .is_audited = true},
    {"pool.resume", op_pool_resume, .is_audited = true},
    {"pool.prestart", .run = op_pool_prestart, .goes_alone = true},
    {"pool.shutdown", op_pool_shutdown, .is_audited = true, .awaits_inherited = true},
    {"pool.start", op_pool_start, .is_audited = true},
    {"pool.delete", op_pool_delete, .is_audited = true},
    {0},
};
