#include "daemon/jobs/batch_notices.h"

#include "daemon/jobs/notices.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/submit.h"
#include "daemon/store/edges.h"
#include "daemon/store/store.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/phrases.h"

#include <sys/param.h>

static int64_t is_any_awaited; /* so that other batches cost no query */

void batch_notices_init(void) {
    is_any_awaited = store_batch_watch_awaits(UNSET);
}

static void tell(batch_id batch, batch_watch *watch) {
    batch_tally tally = store_batch_tally(batch, watch->first_job);
    store_batch_take_removals(batch, &tally);
    job_row last;
    job_row failed;
    if (!store_job_load(tally.last_job, &last))
        return;
    int64_t unsuccessful = -tally.unneeded;
    for (int state = JOB_SUCCEEDED + 1; state < JOB_STATE_COUNT; state++)
        unsuccessful += tally.counts[state];
    notify_event event = notify_choose_event(&watch->notify,
                                             unsuccessful        ? NOTIFY_FAILURE
                                             : watch->has_failed ? NOTIFY_RECOVERY
                                                                 : NOTIFY_SUCCESS,
                                             false);
    watch->has_failed = unsuccessful > 0;
    if (event == NOTIFY_NOTHING)
        return;
    job_spec own;
    store_job_load_spec(&last, false, &own, NULL);
    job_spec asker = own;
    asker.notify = watch->notify;
    json_t *facts = json_pack("{sososo*}", "batch", text_to_json(batch.name, strlen(batch.name)), "counts",
                              job_state_counts_to_json(tally.counts), "output",
                              store_job_load(tally.last_failure, &failed) ? notices_last_lines(&failed) : NULL);
    notices_add((notice_draft){{UNSET, UNSET, batch.uid, batch.name}, NOTIFY_EVENTS[event], &asker, last.id, facts});
    fields_free(JOB_FIELDS, &own);
}

static void look_at(void *name, int64_t uid) {
    batch_id batch = {name, uid};
    batch_watch watch;
    if (store_batch_watch_load(batch, &watch) && !watch.is_open && watch.awaited != UNSET) {
        watch.awaited = store_batch_first_unfinished(batch, watch.awaited);
        if (watch.awaited == UNSET)
            tell(batch, &watch);
        store_batch_watch_save_progress(batch, &watch);
        store_assign(&is_any_awaited, watch.awaited != UNSET || store_batch_watch_awaits(UNSET));
    }
    fields_free(NOTIFY_FIELDS, &watch.notify);
    free(name);
}

/* Not before the operation is over, since it may yet bring jobs back or add some. */
static void look_later(batch_id batch) {
    store_after_operation(look_at, memory_string(batch.name), batch.uid);
}

static void start_or_extend_round(batch_id batch, batch_watch *watch, int64_t first_job, bool has_more) {
    if (watch->awaited == UNSET)
        watch->first_job = watch->awaited = first_job;
    watch->is_open = has_more;
    store_assign(&is_any_awaited, true);
    store_batch_watch_save(batch, watch);
    look_later(batch);
}

void batch_notices_note_jobs(batch_id batch, const notify_settings *given, int64_t first_job, bool has_more) {
    batch_watch watch;
    bool is_known = store_batch_watch_load(batch, &watch);
    fields_free(NOTIFY_FIELDS, &watch.notify);
    bool is_running = watch.awaited != UNSET;
    if (given->targets.data) {
        watch.notify = *given;
        bool joins_others = !is_running && value_or(store_batch_first_unfinished(batch, 0), first_job) < first_job;
        start_or_extend_round(batch, &watch, joins_others ? 0 : first_job, has_more);
    } else if (is_known && !is_running) {
        store_batch_watch_save(batch, &watch);
    }
}

bool batch_notices_set(batch_id batch, const json_t *settings, bool has_more, bool is_for_owner, problem *why) {
    batch_watch watch;
    store_batch_watch_load(batch, &watch);
    const json_t *targets = json_object_get(settings, "notify");
    const json_t *events = json_object_get(settings, "notifyOn");
    bool is_valid =
        (targets || watch.notify.targets.size || !json_array_size(events) ||
         FAIL_BAD(why, PHRASE_BATCH_HAS_NO_TARGET)) &&
        (!events || field_parse(field_find(NOTIFY_FIELDS, "notifyOn"), &watch.notify, events, why)) &&
        (!targets ||
         (field_parse(field_find(NOTIFY_FIELDS, "notify"), &watch.notify, targets, why) &&
          submit_check_notifiers(&watch.notify, is_for_owner, why) &&
          (!watch.notify.targets.size || (int64_t)watch.notify.targets.size <= quota_bytes_left(batch.uid, why))));
    if (is_valid && targets)
        start_or_extend_round(batch, &watch, 0, has_more);
    else if (is_valid && events)
        store_batch_watch_save(batch, &watch);
    fields_free(NOTIFY_FIELDS, &watch.notify);
    return is_valid;
}

void batch_notices_report(json_t *object, batch_id batch) {
    batch_watch watch;
    store_batch_watch_load(batch, &watch);
    json_object_update_new(object, fields_to_json(NOTIFY_FIELDS, &watch.notify));
    fields_free(NOTIFY_FIELDS, &watch.notify);
    notices_report(object, (notice_topic){UNSET, UNSET, batch.uid, batch.name});
}

static void await_again(batch_id batch, int64_t job) {
    batch_watch watch;
    if (store_batch_watch_load(batch, &watch)) {
        watch.first_job = MIN(watch.first_job, job);
        watch.awaited = MIN(value_or(watch.awaited, job), job);
        store_batch_watch_save_progress(batch, &watch);
        store_assign(&is_any_awaited, true);
    }
    fields_free(NOTIFY_FIELDS, &watch.notify);
}

void batch_notices_note_removal(const job_row *job) {
    if (!is_any_awaited || !job->has_demand)
        return;
    buffer name = {0};
    buffer label = {0};
    store_job_load_labels(job->id, &name, &label);
    batch_id batch = {label.data, job->uid};
    batch_watch watch;
    if (store_batch_watch_load(batch, &watch) && watch.awaited != UNSET && job->id >= watch.first_job)
        store_batch_count_removal(batch, job->state, store_job_is_unneeded(job));
    fields_free(NOTIFY_FIELDS, &watch.notify);
    buffer_free(&name);
    buffer_free(&label);
}

void batch_notices_observe(const job_change *change) {
    const job_row *job = change->after;
    bool reopens = job_change_reopens(change);
    if (!job->has_demand ||
        !(reopens || (is_any_awaited && job_change_ends(change) && store_batch_watch_awaits(job->id))))
        return;
    buffer name = {0};
    buffer batch = {0};
    store_job_load_labels(job->id, &name, &batch);
    if (batch.data && reopens)
        await_again((batch_id){batch.data, job->uid}, job->id);
    else if (batch.data)
        look_later((batch_id){batch.data, job->uid});
    buffer_free(&name);
    buffer_free(&batch);
}
