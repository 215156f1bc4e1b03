/* The ops that wait: wait, logs, outputs and events. They hold no session meanwhile, and outlast the database's
 * absence. */
#include "daemon/cluster/agent.h"
#include "daemon/cluster/filters.h"
#include "daemon/cluster/notifications.h"
#include "daemon/cluster/ops.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/phrases.h"
#include "proto/token.h"

#include <sys/param.h>

enum { SLOW_POLL_MS = 5000, RENEWAL_MS = 1000 };

static bool pause_for(query *self, listener *waiter, int64_t job, int64_t deadline) {
    notifications_watch(waiter, job);
    return client_pause(self->client, MIN(SLOW_POLL_MS, deadline - clock_steady_ms())) ||
           FAIL(&self->why, PROBLEM_TIMEOUT, "the client has left");
}

static bool cancel_the_rest(query *self, listener *waiter) {
    query_set(self, "sparesCleanUps", json_true());
    json_t *reply = query_change_patiently(self, "op_cancel", UNBOUNDED);
    json_decref(reply);
    notifications_remove(waiter);
    waiter->wants_failures = false;
    notifications_add(waiter);
    return reply != NULL;
}

/* Tells the cluster that a job waits. False if that can never end. */
static bool renew_wait(query *self, int64_t unfinished, int64_t deadline) {
    if (id_set_contains(&self->ids, self->arguments.caller))
        return FAIL(&self->why, PROBLEM_DEADLOCK, "job %lld would wait for itself", (long long)self->arguments.caller);
    if (!json_object_get(self->parameters, "waitId"))
        json_object_update_new(self->parameters,
                               json_pack("{soss}", "waitId", token_create(), "node", agent.node.data));
    json_t *reply = query_ask_patiently(self, "renew_wait", deadline);
    bool is_deadlocked = is_true_at(reply, "isDeadlocked");
    if (is_deadlocked)
        phrase_set_deadlock(&self->why, self->arguments.caller, unfinished,
                            "use another pool; a job that waits keeps its worker, its locks, its place in its batch's "
                            "-j and its resources");
    json_decref(reply);
    return reply && !is_deadlocked;
}

/* It lapses by itself if this fails. */
static void end_wait(query *self) {
    problem why = self->why;
    if (json_object_get(self->parameters, "waitId"))
        json_decref(query_ask_patiently(self, "end_wait", clock_steady_ms()));
    self->why = why;
}

static json_t *wait_for_end(query *self, listener *waiter, int64_t deadline) {
    for (;;) {
        if (notifications_look_begins(waiter))
            json_object_del(self->parameters, "watched");
        json_t *reply = query_ask_patiently(self, self->function, deadline);
        int64_t unfinished = integer_at(reply, "unfinished");
        if (!unfinished)
            return reply;
        bool cancels = waiter->wants_failures && is_true_at(reply, "hasFailure");
        json_decref(reply);
        query_set(self, "watched", json_integer(unfinished));
        if (clock_steady_ms() >= deadline) {
            problem_set(&self->why, PROBLEM_TIMEOUT, "job %lld has not ended yet", (long long)unfinished);
            return NULL;
        }
        bool is_nested = self->arguments.caller != UNSET;
        if (is_nested && !renew_wait(self, unfinished, deadline))
            return NULL;
        int64_t look_at = is_nested ? MIN(deadline, clock_steady_ms() + RENEWAL_MS) : deadline;
        if (cancels ? !cancel_the_rest(self, waiter) : !pause_for(self, waiter, unfinished, look_at))
            return NULL;
    }
}

json_t *serve_wait(query *self) {
    if (!filters_find_named_jobs(self))
        return NULL;
    int64_t timeout = value_or(self->arguments.timeout, UNBOUNDED);
    listener waiter = {.wakeup_fd = self->client->wakeup_fd,
                       .wants_failures = self->arguments.cancel_on_failure == true};
    notifications_add(&waiter);
    clients_await(self->client, &self->ids);
    json_t *reply =
        wait_for_end(self, &waiter, timeout == UNBOUNDED ? UNBOUNDED : clock_steady_ms() + timeout + (timeout > 0));
    end_wait(self);
    if (reply && self->arguments.hold == true)
        clients_hold(self->client, &self->ids);
    clients_await(self->client, NULL);
    notifications_remove(&waiter);
    return reply;
}

static void make_text_plain(json_t *output, const char *stream) {
    buffer bytes = {0};
    buffer_reserve(&bytes, 0);
    if (json_object_get(output, stream) && text_from_json(json_object_get(output, stream), &bytes))
        json_object_set_new(output, stream, text_to_json(bytes.data, bytes.size));
    buffer_free(&bytes);
}

/* Turns the stretch that op_logs has read into the reply. True if it tells anything new. */
static bool complete_piece(json_t *piece) {
    buffer data = {0};
    buffer_reserve(&data, 0);
    text_from_json(json_object_get(piece, "data"), &data);
    int64_t start = integer_at(piece, "start");
    int64_t length = integer_at(piece, "length");
    if (data.size == LARGEST_OUTPUT_PIECE && start + (int64_t)data.size < length)
        text_end_on_whole_character(&data);
    int64_t next = start + (int64_t)data.size;
    bool is_live = is_true_at(piece, "live");
    json_object_update_new(piece, json_pack("{sosIsb}", "data", text_to_json(data.data, data.size), "next",
                                            (json_int_t)next, "eof", !is_live && next >= length));
    make_text_plain(json_object_get(piece, "newest"), "data");
    json_object_del(piece, "start");
    json_object_del(piece, "length");
    buffer_free(&data);
    return !is_live || next > start;
}

json_t *serve_logs(query *self) {
    bool waits = self->arguments.wait == true;
    query_set(self, "mostBytes", json_integer(LARGEST_OUTPUT_PIECE));
    listener waiter = {.wakeup_fd = self->client->wakeup_fd};
    notifications_add(&waiter);
    clients_await(self->client, &self->ids);
    json_t *piece;
    do {
        notifications_look_begins(&waiter);
        piece = waits ? query_ask_patiently(self, self->function, UNBOUNDED) : query_ask(self, self->function);
        if (!piece || complete_piece(piece) || !waits)
            break;
        /* It stays with the attempt that was the latest when it came. */
        json_object_set(self->parameters, "attempt", json_object_get(piece, "attempt"));
        json_decref(piece);
        piece = NULL;
    } while (pause_for(self, &waiter, self->arguments.id, UNBOUNDED));
    clients_await(self->client, NULL);
    notifications_remove(&waiter);
    return piece;
}

json_t *serve_outputs(query *self) {
    listener waiter = {.wakeup_fd = self->client->wakeup_fd};
    notifications_add(&waiter);
    json_t *reply;
    int64_t unfinished;
    do {
        notifications_look_begins(&waiter);
        reply = query_ask_patiently(self, self->function, UNBOUNDED);
        if (!(unfinished = integer_at(reply, "unfinished")))
            break;
        json_decref(reply);
        reply = NULL;
    } while (pause_for(self, &waiter, unfinished, UNBOUNDED));
    notifications_remove(&waiter);
    size_t index;
    json_t *output;
    json_array_foreach (json_object_get(reply, "outputs"), index, output) {
        make_text_plain(output, "stdout");
        make_text_plain(output, "stderr");
    }
    return reply;
}

json_t *serve_events(query *self) {
    json_t *checked = query_ask_patiently(self, self->function, UNBOUNDED);
    if (!checked)
        return NULL;
    const client *reader = self->client;
    listener subscriber = {.wakeup_fd = reader->wakeup_fd,
                           .wants_events = true,
                           .owner = reader->is_owner ? NULL : reader->name.data,
                           .pool = self->arguments.pool.data};
    notifications_add(&subscriber);
    bool is_there = true;
    for (wakeup_clear(reader->wakeup_fd); is_there && !notifications_have_events(); wakeup_clear(reader->wakeup_fd))
        is_there = client_pause(reader, SLOW_POLL_MS);
    buffer lines = {0};
    buffer_add_text(&lines, "{\"ok\":true}\n");
    while (is_there && client_send(reader, &lines)) {
        buffer_free(&lines);
        lines = notifications_take_events(&subscriber);
        is_there = lines.size || client_pause(reader, UNBOUNDED);
    }
    buffer_free(&lines);
    notifications_remove(&subscriber);
    self->has_sent_reply = true;
    return checked;
}
