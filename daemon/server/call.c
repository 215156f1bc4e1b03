#include "daemon/server/call.h"

#include "daemon/store/tokens.h"
#include "proto/base/memory.h"
#include "proto/frame.h"

enum { USUAL_WEIGHT = 4096 };

call_status call_reply(call *self, json_t *fields) {
    json_decref(self->reply);
    self->reply = json_pack("{sb}", "ok", true);
    if (fields)
        json_object_update_new(self->reply, fields);
    return CALL_REPLIED;
}

call_status call_fail(call *self) {
    self->has_failed = true;
    return CALL_REPLIED;
}

int64_t call_viewer(const call *self) {
    return self->client->is_owner ? UNSET : self->client->uid;
}

void call_hold(const call *self, int64_t first, int64_t last) {
    if (self->arguments.hold == true)
        retention_hold_add(self->client->hold, first, last);
}

void call_prepare_in(call *self, blocking_kind kind, void (*step)(call *self)) {
    self->prepare_kind = kind;
    self->prepare = step;
}

void call_conclude_with(call *self, void (*step)(call *self)) {
    self->conclude = step;
}

static void write_reply(call *self) {
    if (self->has_failed) {
        json_decref(self->reply);
        buffer_free(&self->line);
        self->reply = problem_to_reply(&self->why);
    }
    if (self->reply)
        frame_add_line(&self->line, self->reply);
    json_decref(self->reply);
    self->reply = NULL;
}

static bool has_answer(const call *self) {
    return self->has_failed || self->reply || self->line.size;
}

/* A resend hears what the first request heard, except that its job is no longer new. */
static bool replay(call *self, const buffer *token) {
    buffer stored = {0};
    if (store_token_find(self->client->uid, token, &stored))
        self->reply = json_loads(stored.data, 0, NULL);
    buffer_free(&stored);
    const char *outcome = json_string_value(json_object_get(self->reply, "outcome"));
    if (outcome && strcmp(outcome, "accepted") == 0)
        json_object_set_new(self->reply, "outcome", json_string("duplicate"));
    return self->reply != NULL;
}

static call_status run_once_per_token(call *self) {
    buffer token = {0};
    buffer_format(&token, "%s %s", self->op->name, self->arguments.token.data);
    call_status status = CALL_REPLIED;
    if (!replay(self, &token)) {
        status = self->op->run(self);
        if (status == CALL_REPLIED && !self->has_failed) {
            write_reply(self);
            store_token_add(self->client->uid, &token, &self->line);
        }
    }
    buffer_free(&token);
    return status;
}

static store_status run_in_store(store_op *op) {
    call *self = CONTAINER_OF(op, call, store_op);
    /* An earlier run may have been rolled back. */
    json_decref(self->reply);
    self->reply = NULL;
    buffer_free(&self->line);
    self->has_failed = false;
    self->conclude = NULL;
    call_status status = self->arguments.token.data ? run_once_per_token(self) : self->op->run(self);
    if (status == CALL_REPLIED && self->op->leave)
        self->op->leave(self);
    return status == CALL_REPLIED ? STORE_FINISHED : STORE_PARKED;
}

static void on_refused(store_op *op) {
    call *self = CONTAINER_OF(op, call, store_op);
    self->why = *store_write_problem();
    problem_prefix(&self->why, "nothing was changed: ");
    call_fail(self);
    self->conclude = NULL;
    if (self->op->leave)
        self->op->leave(self);
}

static void deliver(loop_message *message) {
    call *self = CONTAINER_OF(message, call, message);
    write_reply(self);
    self->stage = CALL_ANSWERED;
    self->on_progress(self);
}

static void run_conclusion(blocking_task *started) {
    call *self = CONTAINER_OF(started, call, task);
    self->conclude(self);
    write_reply(self);
    self->has_failed = false; /* the error is in the line now */
    loop_post(&self->message);
}

static void on_stored(store_op *op) {
    call *self = CONTAINER_OF(op, call, store_op);
    self->message.deliver = deliver;
    self->task.run = run_conclusion;
    if (self->conclude)
        blocking_add(BLOCKING_FILES, &self->task);
    else
        loop_post(&self->message);
}

static void on_timeout(evutil_socket_t fd, short what, void *subject) {
    (void)fd, (void)what;
    call *self = subject;
    self->has_timed_out = true;
    store_wake(&self->store_op);
}

static void hand_to_store(call *self) {
    if (has_answer(self)) {
        write_reply(self);
        self->stage = CALL_ANSWERED;
        return;
    }
    self->stage = CALL_RUNNING;
    self->store_op = (store_op){.run = run_in_store, .finished = on_stored, .refused = on_refused};
    self->has_timed_out = self->arguments.timeout == 0;
    if (self->arguments.timeout > 0 && self->arguments.timeout != UNBOUNDED) {
        self->timer = evtimer_new(loop_base(), on_timeout, self);
        loop_set_timer(self->timer, self->arguments.timeout + LOOP_TICK_MS);
    }
    store_wake(&self->store_op);
}

static void on_prepared(loop_message *message) {
    call *self = CONTAINER_OF(message, call, message);
    hand_to_store(self);
    self->on_progress(self);
}

static void run_preparation(blocking_task *started) {
    call *self = CONTAINER_OF(started, call, task);
    self->prepare(self);
    self->message.deliver = on_prepared;
    loop_post(&self->message);
}

call *call_create(void) {
    call *self = memory_zeroed(sizeof *self);
    fields_init(ARGUMENT_FIELDS, &self->arguments);
    self->weight = USUAL_WEIGHT;
    return self;
}

void call_start(call *self) {
    if (self->arguments.hold == true && !self->client->hold)
        self->client->hold = retention_hold_create();
    self->task.run = run_preparation;
    if (self->prepare && !has_answer(self))
        blocking_add(self->prepare_kind, &self->task);
    else
        hand_to_store(self);
}

call *call_refuse(const problem *why) {
    call *self = call_create();
    self->why = *why;
    call_fail(self);
    hand_to_store(self);
    return self;
}

void call_abandon(call *self) {
    self->is_abandoned = true;
    if (self->stage == CALL_RUNNING)
        store_wake(&self->store_op);
}

void call_free_state(call *self) {
    free(self->state);
}

void call_free(call *self) {
    if (self->state)
        self->op->release(self);
    if (self->timer)
        event_free(self->timer);
    fields_free(ARGUMENT_FIELDS, &self->arguments);
    id_set_free(&self->ids);
    buffer_free(&self->line);
    free(self);
}
