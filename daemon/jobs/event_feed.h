/* Carries each committed change of a job's state from the store thread to the event loop, while anyone listens. */
#pragma once

#include "daemon/jobs/lifecycle.h"

typedef struct {
    int64_t id;
    int64_t state;
    int64_t uid;
    int64_t attempt;
    int64_t exit_code;
    int64_t signal;
    int64_t at;
    char pool[LONGEST_NAME + 1];
    buffer name;
    buffer batch;
} feed_event;

typedef void event_listener(const feed_event *event);

/* Event loop. The listener is called there too; NULL stops it. */
void event_feed_listen(event_listener *listener);

/* Store thread, inside a transaction. */
job_observer event_feed_observe;

json_t *event_feed_to_json(const feed_event *event);
