#include "daemon/server/subscribers.h"

#include "daemon/jobs/event_feed.h"
#include "daemon/os/usage.h"
#include "proto/base/memory.h"
#include "proto/frame.h"

enum { MOST_UNSENT = 4 * MIB };

struct subscriber {
    const client *reader;
    char pool[LONGEST_NAME + 1];
    struct evbuffer *output;
    struct event *flush;
    long long missed;
    LIST_ENTRY(subscriber) link;
};

static LIST_HEAD(, subscriber) subscribers = LIST_HEAD_INITIALIZER(subscribers);

static bool is_behind(const subscriber *self, size_t most_unsent) {
    size_t unsent = evbuffer_get_length(self->output);
    return unsent > most_unsent ||
           (unsent > SMALL_MESSAGE && !usage_has_memory(self->reader->uid, 0, 1, &(problem){0}));
}

static void broadcast(const feed_event *event) {
    buffer line = {0};
    subscriber *self;
    LIST_FOREACH (self, &subscribers, link) {
        if ((!self->reader->is_owner && self->reader->uid != event->uid) ||
            (*self->pool ? strcmp(self->pool, event->pool) != 0 : strcmp(event->pool, NOTICE_POOL) == 0))
            continue;
        if (self->missed || is_behind(self, MOST_UNSENT)) {
            self->missed++;
            continue;
        }
        if (!line.size) {
            json_t *object = event_feed_to_json(event);
            frame_add_line(&line, object);
            json_decref(object);
        }
        evbuffer_add(self->output, line.data, line.size);
        event_active(self->flush, EV_WRITE, 0);
    }
    buffer_free(&line);
}

subscriber *subscribers_add(const client *reader, const char *pool, struct evbuffer *output, struct event *flush) {
    subscriber *self = memory_zeroed(sizeof *self);
    *self = (subscriber){.reader = reader, .output = output, .flush = flush};
    snprintf(self->pool, sizeof self->pool, "%s", pool ? pool : "");
    LIST_INSERT_HEAD(&subscribers, self, link);
    event_feed_listen(broadcast);
    return self;
}

void subscribers_catch_up(subscriber *self) {
    if (!self->missed || is_behind(self, MOST_UNSENT / 2))
        return;
    evbuffer_add_printf(self->output, "{\"event\":\"missed\",\"count\":%lld}\n", self->missed);
    self->missed = 0;
}

void subscribers_remove(subscriber *self) {
    LIST_REMOVE(self, link);
    free(self);
    if (LIST_EMPTY(&subscribers))
        event_feed_listen(NULL);
}
