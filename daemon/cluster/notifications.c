#include "daemon/cluster/notifications.h"

#include "daemon/cluster/agent.h"
#include "daemon/cluster/session.h"
#include "daemon/os/log.h"
#include "proto/base/clock.h"
#include "proto/frame.h"

#include <poll.h>
#include <pthread.h>
#include <sys/param.h>

enum { RECONNECT_MS = 200, MOST_UNSENT = 4 * MIB };

notification_state notifications;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, listener) listeners = LIST_HEAD_INITIALIZER(listeners);
static int subscribers;
static bool has_events;
static int own_wakeup_fd;

void notifications_add(listener *self) {
    pthread_mutex_lock(&lock);
    LIST_INSERT_HEAD(&listeners, self, link);
    if (self->wants_events && !subscribers++)
        wakeup_send(own_wakeup_fd);
    pthread_mutex_unlock(&lock);
}

void notifications_remove(listener *self) {
    pthread_mutex_lock(&lock);
    LIST_REMOVE(self, link);
    if (self->wants_events && !--subscribers)
        wakeup_send(own_wakeup_fd);
    pthread_mutex_unlock(&lock);
    buffer_free(&self->events);
}

bool notifications_look_begins(listener *self) {
    pthread_mutex_lock(&lock);
    bool had_failure = self->has_failure;
    self->has_failure = false;
    self->job = 0;
    self->changed = (id_range){INT64_MAX, 0};
    wakeup_clear(self->wakeup_fd);
    pthread_mutex_unlock(&lock);
    return had_failure;
}

static void wake_if_concerned(const listener *self) {
    if (self->has_failure || (self->job >= self->changed.first && self->job <= self->changed.last))
        wakeup_send(self->wakeup_fd);
}

void notifications_watch(listener *self, int64_t job) {
    pthread_mutex_lock(&lock);
    self->job = job;
    wake_if_concerned(self);
    pthread_mutex_unlock(&lock);
}

bool notifications_have_events(void) {
    pthread_mutex_lock(&lock);
    bool answer = has_events;
    pthread_mutex_unlock(&lock);
    return answer;
}

buffer notifications_take_events(listener *self) {
    pthread_mutex_lock(&lock);
    buffer lines = self->events;
    if (self->missed > 0)
        buffer_format(&lines, "{\"event\":\"missed\",\"count\":%lld}\n", (long long)self->missed);
    else if (self->missed)
        buffer_add_text(&lines, "{\"event\":\"missed\",\"count\":null}\n");
    self->events = (buffer){0};
    self->missed = 0;
    wakeup_clear(self->wakeup_fd);
    pthread_mutex_unlock(&lock);
    return lines;
}

static void pass_on_change(id_range jobs, bool is_failure) {
    listener *each;
    LIST_FOREACH (each, &listeners, link) {
        if (each->wants_events)
            continue;
        /* Once the job is known, only the latest notification counts. */
        each->changed =
            each->job ? jobs : (id_range){MIN(each->changed.first, jobs.first), MAX(each->changed.last, jobs.last)};
        each->has_failure = each->has_failure || (is_failure && each->wants_failures);
        wake_if_concerned(each);
    }
}

static void pass_on_event(json_t *event, json_t *at) {
    json_t *line = json_pack("{ss}", "event", "job");
    json_object_update(line, event);
    json_object_del(line, "owner");
    json_object_set(line, "at", at);
    listener *each;
    LIST_FOREACH (each, &listeners, link) {
        if (!each->wants_events || (each->owner && !has_text(event, "owner", each->owner)) ||
            (each->pool ? !has_text(event, "pool", each->pool) : has_text(event, "pool", NOTICE_POOL)))
            continue;
        if (each->events.size > MOST_UNSENT || each->missed)
            each->missed += each->missed >= 0;
        else
            frame_add_line(&each->events, line);
        wakeup_send(each->wakeup_fd);
    }
    json_decref(line);
}

static void pass_on(const char *notification) {
    const char *rest = notification + strcspn(notification, " ");
    if (strcmp(notification, "timer") == 0) {
        wakeup_send(notifications.maintenance_wakeup_fd);
    } else if (strcmp(notification, "notices") == 0) {
        notifications.has_notices = true;
        wakeup_send(notifications.dispatcher_wakeup_fd);
    } else if (strcmp(notification, "work") == 0 ||
               (strncmp(notification, "node ", 5) == 0 && strcmp(rest + 1, agent.node.data) == 0)) {
        *(*rest ? &notifications.needs_review : &notifications.has_work) = true;
        wakeup_send(notifications.dispatcher_wakeup_fd);
    } else if (strncmp(notification, "change ", 7) == 0 || strncmp(notification, "failure ", 8) == 0) {
        char *last;
        int64_t first = strtoll(rest, &last, 10);
        pass_on_change((id_range){first, strtoll(last, NULL, 10)}, *notification == 'f');
    } else if (strncmp(notification, "events ", 7) == 0) {
        json_t *parcel = json_loads(rest, 0, NULL);
        size_t index;
        json_t *event;
        json_array_foreach (json_object_get(parcel, "events"), index, event)
            pass_on_event(event, json_object_get(parcel, "at"));
        json_decref(parcel);
    }
}

static void wake_everyone(void) {
    pthread_mutex_lock(&lock);
    pass_on_change((id_range){0, INT64_MAX}, true);
    notifications.needs_review = true;
    pass_on("work");
    pass_on("timer");
    pthread_mutex_unlock(&lock);
}

static void note_events(bool are_on, bool were_lost) {
    pthread_mutex_lock(&lock);
    listener *each;
    LIST_FOREACH (each, &listeners, link) {
        if (!each->wants_events)
            continue;
        each->missed = were_lost && has_events ? -1 : each->missed;
        wakeup_send(each->wakeup_fd);
    }
    has_events = are_on;
    pthread_mutex_unlock(&lock);
}

static void listen_until_lost(database *session) {
    for (bool is_subscribed = false; session->connection;) {
        wakeup_clear(own_wakeup_fd);
        pthread_mutex_lock(&lock);
        bool is_wanted = subscribers > 0;
        has_events = is_subscribed && is_wanted;
        pthread_mutex_unlock(&lock);
        if (is_wanted != is_subscribed) {
            problem why;
            json_t *done = database_call_new(session, "want_events", json_pack("{sb}", "isOn", is_wanted), &why);
            if (!done)
                return;
            json_decref(done);
            note_events(is_subscribed = is_wanted, false);
        }
        if (!PQconsumeInput(session->connection))
            return;
        for (PGnotify *notification; (notification = PQnotifies(session->connection)); PQfreemem(notification)) {
            pthread_mutex_lock(&lock);
            pass_on(notification->extra);
            pthread_mutex_unlock(&lock);
        }
        poll((struct pollfd[]){{PQsocket(session->connection), POLLIN, 0}, {own_wakeup_fd, POLLIN, 0}}, 2, -1);
    }
}

static void *run(void *unused) {
    for (database session = {0};; clock_sleep_ms(RECONNECT_MS)) {
        problem why;
        if (session_open(&session, &why) && database_do(&session, "LISTEN jobd", &why)) {
            wake_everyone();
            listen_until_lost(&session);
            note_events(false, true);
        }
        database_close(&session);
    }
    return unused;
}

void notifications_init(void) {
    notifications.dispatcher_wakeup_fd = wakeup_create();
    notifications.maintenance_wakeup_fd = wakeup_create();
    own_wakeup_fd = wakeup_create();
}

void notifications_start(void) {
    if (!agent_start_thread(run, NULL))
        log_fatal("cannot start a thread");
}
