#include "daemon/jobs/event_feed.h"

#include "daemon/os/loop.h"
#include "daemon/store/job_rows.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"

#include <stdatomic.h>

typedef struct {
    loop_message message;
    feed_event *events;
    size_t count;
} event_batch;

static event_listener *_Atomic current_listener;
static event_batch *open_batch; /* of the transaction in progress */

void event_feed_listen(event_listener *listener) {
    current_listener = listener;
}

static void free_batch(event_batch *batch) {
    for (size_t i = 0; i < batch->count; i++) {
        buffer_free(&batch->events[i].name);
        buffer_free(&batch->events[i].batch);
    }
    free(batch->events);
    free(batch);
}

static void deliver(loop_message *message) {
    event_batch *batch = CONTAINER_OF(message, event_batch, message);
    event_listener *listener;
    for (size_t i = 0; i < batch->count && (listener = current_listener); i++)
        listener(&batch->events[i]);
    free_batch(batch);
}

static void send_batch(void *batch, int64_t unused) {
    (void)unused;
    open_batch = NULL;
    loop_post(&((event_batch *)batch)->message);
}

static void drop_batch(void *batch, int64_t unused) {
    (void)unused;
    open_batch = NULL;
    free_batch(batch);
}

static void copy_label(buffer *out, const buffer *label) {
    if (label->data)
        buffer_add(out, label->data, label->size);
}

void event_feed_observe(const job_change *change) {
    const job_row *job = change->after;
    if (!current_listener || !job_change_moves(change))
        return;
    if (!open_batch) {
        open_batch = memory_zeroed(sizeof *open_batch);
        open_batch->message.deliver = deliver;
        store_on_rollback(drop_batch, open_batch, 0);
        store_after_commit(send_batch, open_batch, 0);
    }
    open_batch->events = memory_grow(open_batch->events, open_batch->count, sizeof(feed_event));
    feed_event *event = &open_batch->events[open_batch->count++];
    *event = (feed_event){job->id,          job->state,      job->uid,  job->attempt, job->last.exit_code,
                          job->last.signal, clock_wall_ms(), .pool = ""};
    memcpy(event->pool, job->pool, sizeof event->pool);
    if (change->details) {
        copy_label(&event->name, &change->details->spec->name);
        copy_label(&event->batch, change->details->batch);
    } else {
        store_job_load_labels(job->id, &event->name, &event->batch);
    }
}

static json_t *label_to_json(const buffer *label) {
    return label->data ? text_to_json(label->data, label->size) : json_null();
}

json_t *event_feed_to_json(const feed_event *event) {
    return json_pack("{sssIsssssIsososososo}", "event", "job", "id", (json_int_t)event->id, "state",
                     JOB_STATE_NAMES[event->state], "pool", event->pool, "attempt", (json_int_t)event->attempt,
                     "exitCode", field_number_to_json(FIELD_INTEGER, event->exit_code), "signal",
                     field_number_to_json(FIELD_INTEGER, event->signal), "at",
                     field_number_to_json(FIELD_TIME, event->at), "name", label_to_json(&event->name), "batch",
                     label_to_json(&event->batch));
}
