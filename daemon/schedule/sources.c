#include "daemon/schedule/sources.h"

#include "daemon/os/active_config.h"
#include "daemon/os/blocking.h"
#include "daemon/os/file_watch.h"
#include "daemon/os/loop.h"
#include "daemon/schedule/firing.h"
#include "daemon/schedule/plan.h"
#include "daemon/schedule/schedules.h"
#include "daemon/store/store.h"
#include "proto/base/memory.h"

#include <sys/param.h>

enum { SETTLE_MS = 50, RETRY_MS = 1000, LONGEST_RETRY_MS = 10000 };

typedef struct {
    blocking_task task;
    store_op op;
    schedule_scan *scan;
} rescan;

static struct event *rescan_timer;
static struct event *retry_timer;
static int64_t retry_pause_ms;
static int64_t applied_serial;
static schedule_matcher *match_further;

void sources_set_matcher(schedule_matcher *match) {
    match_further = match;
}

void sources_look_again_later(void) {
    if (evtimer_pending(retry_timer, NULL))
        return;
    retry_pause_ms = MIN(retry_pause_ms + RETRY_MS, LONGEST_RETRY_MS);
    loop_set_timer(retry_timer, retry_pause_ms);
}

/* A schedule whose user or zone is not found keeps its state, since that may come back. So does a named line with an
 * error. False if it has a fault. */
static bool keep_or_remove(const schedule_scan *scan, int64_t id, bool is_in_scan) {
    schedule_row row;
    store_schedule_load(id, &row);
    bool is_left_out = !is_in_scan && row.origin != ORIGIN_ADDED;
    problem why;
    const char *fault = is_left_out && scan_has_passed_over(scan, &row, &why) ? why.message : NULL;
    bool is_fine = true;
    if (is_left_out && !fault) {
        store_schedule_remove(id);
    } else {
        timetable times = timetable_of(row.definition);
        is_fine = plan_check_faults(&row, &times, fault);
        timetable_free(&times);
    }
    store_schedule_free(&row);
    return is_fine;
}

/* Returns their ids. */
static id_set put_all(const schedule_scan *scan) {
    schedule_identity *identities = memory_zeroed((scan->count + 1) * sizeof *identities);
    for (size_t i = 0; i < scan->count && scan->rows[i].origin == ORIGIN_CONFIG; i++) {
        const schedule_row *row = &scan->rows[i];
        identities[i].id = store_schedule_named(row->uid, row->name);
        memcpy(identities[i].name, row->name, sizeof row->name);
        if (store_schedule_origin(identities[i].id) == ORIGIN_ADDED)
            store_log(LOG_WARNING, "%s:%lld takes the place of the schedule %s that was added by hand", row->file.data,
                      (long long)row->line, row->name);
    }
    match_further(scan, identities);
    id_set ids = {0};
    for (size_t i = 0; i < scan->count; i++) {
        schedule_row row = scan->rows[i];
        row.id = identities[i].id;
        memcpy(row.name, identities[i].name, sizeof row.name);
        id_set_add(&ids, schedules_put(&row));
        firing_check_options(&row);
    }
    free(identities);
    return ids;
}

void sources_apply(const schedule_scan *scan) {
    if (!scan || scan->serial < applied_serial) {
        loop_set_timer(rescan_timer, scan ? SETTLE_MS : RETRY_MS);
        return;
    }
    store_assign(&applied_serial, scan->serial);
    id_set kept = put_all(scan);
    id_set all = {0};
    store_schedules_select(UNSET, &all);
    bool is_all_fine = !json_object_size(scan->missing);
    ID_SET_EACH (id, &all)
        is_all_fine = keep_or_remove(scan, id, id_set_contains(&kept, id)) && is_all_fine;
    if (is_all_fine)
        retry_pause_ms = 0;
    else
        sources_look_again_later();
    id_set_free(&all);
    id_set_free(&kept);
}

bool sources_are_applied(void) {
    return applied_serial > 0;
}

static store_status apply_rescan(store_op *op) {
    sources_apply(CONTAINER_OF(op, rescan, op)->scan);
    return STORE_FINISHED;
}

static void free_rescan(store_op *op) {
    rescan *self = CONTAINER_OF(op, rescan, op);
    scan_free(self->scan);
    free(self);
}

static void run_rescan(blocking_task *started) {
    rescan *self = CONTAINER_OF(started, rescan, task);
    json_t *sources = active_config_sources();
    self->scan = scan_sources(sources);
    json_decref(sources);
    store_wake(&self->op);
}

static rescan *new_rescan(void) {
    rescan *self = memory_zeroed(sizeof *self);
    *self = (rescan){.task.run = run_rescan, .op = {.run = apply_rescan, .finished = free_rescan}};
    return self;
}

static void on_timer(evutil_socket_t fd, short what, void *unused) {
    (void)fd, (void)what, (void)unused;
    blocking_add(BLOCKING_CONFIG, &new_rescan()->task);
}

void sources_note_change(void) {
    if (!evtimer_pending(rescan_timer, NULL))
        loop_set_timer(rescan_timer, SETTLE_MS);
}

void sources_init(void) {
    rescan_timer = evtimer_new(loop_base(), on_timer, NULL);
    retry_timer = evtimer_new(loop_base(), on_timer, NULL);
    file_watch_init(sources_note_change);
    run_rescan(&new_rescan()->task);
}
