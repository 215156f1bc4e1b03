/* The thread that listens to the database, and passes on what it hears. Any thread may call these. A notification can
 * be lost with the connection, so everyone is woken when that is back. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/id_set.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct {
    int dispatcher_wakeup_fd;
    int maintenance_wakeup_fd;
    atomic_bool has_work;     /* the shared queue has grown */
    atomic_bool has_notices;  /* that of the notices has */
    atomic_bool needs_review; /* one of this node's claims has changed */
} notification_state;

extern notification_state notifications;

/* Main thread: before any other thread starts, and to start this one. */
void notifications_init(void);
void notifications_start(void);

/* A client that waits. The caller sets the first members, and zero for the rest. */
typedef struct listener {
    int wakeup_fd;
    bool wants_failures;
    bool wants_events;
    const char *owner; /* of the events' jobs; NULL for all */
    const char *pool;  /* likewise */

    int64_t job;
    id_range changed; /* since it last looked */
    bool has_failure;
    buffer events;
    int64_t missed; /* -1 for an unknown number */
    LIST_ENTRY(listener) link;
} listener;

void notifications_add(listener *self);
void notifications_remove(listener *self);

/* Before a look at the database. True if a job has failed since the last, or may have. */
bool notifications_look_begins(listener *self);

/* After it: wakes the listener once this job changes, also if that was during the look. */
void notifications_watch(listener *self, int64_t job);

/* Whether events are on their way. Listeners are woken when they are. */
bool notifications_have_events(void);

/* The lines that have gathered. The caller frees them. */
buffer notifications_take_events(listener *self);
