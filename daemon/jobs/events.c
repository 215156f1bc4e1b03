#include "daemon/jobs/events.h"

#include "daemon/loop.h"
#include "daemon/store/store.h"
#include "proto/clock.h"
#include "proto/memory.h"

#include <stdatomic.h>

typedef struct {
    loop_message message;
    job_event *events;
    size_t count;
} event_parcel;

static event_listener *_Atomic current_listener;
static event_parcel *open_parcel; /* of the transaction in progress */

void events_listen(event_listener *listener) {
    current_listener = listener;
}

static void free_parcel(event_parcel *parcel) {
    free(parcel->events);
    free(parcel);
}

static void deliver(loop_message *message) {
    event_parcel *parcel = CONTAINER_OF(message, event_parcel, message);
    event_listener *listener;
    for (size_t i = 0; i < parcel->count && (listener = current_listener); i++)
        listener(&parcel->events[i]);
    free_parcel(parcel);
}

static void send_parcel(void *parcel, int64_t unused) {
    (void)unused;
    open_parcel = NULL;
    loop_post(&((event_parcel *)parcel)->message);
}

static void drop_parcel(void *parcel, int64_t unused) {
    (void)unused;
    open_parcel = NULL;
    free_parcel(parcel);
}

void events_publish(const job_row *job) {
    if (!current_listener)
        return;
    if (!open_parcel) {
        open_parcel = memory_zeroed(sizeof *open_parcel);
        open_parcel->message.deliver = deliver;
        store_defer(send_parcel, drop_parcel, open_parcel, 0);
    }
    open_parcel->events = memory_grow(open_parcel->events, open_parcel->count, sizeof(job_event));
    job_event *event = &open_parcel->events[open_parcel->count++];
    *event = (job_event){job->id,          job->state,      job->uid, job->attempt, job->last.exit_code,
                         job->last.signal, clock_wall_ms(), ""};
    memcpy(event->pool, job->pool, sizeof event->pool);
}

json_t *events_to_json(const job_event *event) {
    return json_pack("{sssIsssssIsososo}", "event", "job", "id", (json_int_t)event->id, "state",
                     JOB_STATE_NAMES[event->state], "pool", event->pool, "attempt", (json_int_t)event->attempt,
                     "exitCode", field_number_to_json(FIELD_INTEGER, event->exit_code), "signal",
                     field_number_to_json(FIELD_INTEGER, event->signal), "at",
                     field_number_to_json(FIELD_TIME, event->at));
}
