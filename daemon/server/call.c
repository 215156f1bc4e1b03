#include "daemon/server/call.h"

#include "daemon/jobs/quota.h"
#include "daemon/os/usage.h"
#include "daemon/store/schedule_rows.h"
#include "daemon/store/tokens.h"
#include "proto/base/memory.h"
#include "proto/base/text.h"
#include "proto/frame.h"
#include "proto/pool_settings.h"

#include <stdarg.h>

enum {
    USUAL_WEIGHT = 4096,
    /* In halves of maxMemoryPerUser. A request that has waited is given more, since many may end at once. */
    MEMORY_FOR_NEW_CALLS = 2,
    MEMORY_FOR_RESUMED_CALLS = 8,
};

call_status call_reply(call *self, json_t *fields) {
    json_decref(self->reply);
    self->reply = json_pack("{sb}", "ok", true);
    if (fields)
        json_object_update_new(self->reply, fields);
    return CALL_REPLIED;
}

void call_end_line(call *self, json_t *fields) {
    size_t brace = self->line.size;
    frame_add_line(&self->line, fields);
    self->line.data[brace] = ',';
    json_decref(fields);
}

call_status call_fail(call *self) {
    self->has_failed = true;
    return CALL_REPLIED;
}

bool call_refuse_stranger(call *self) {
    return FAIL(
        &self->why, PROBLEM_DENIED,
        "this daemon serves only its owner and, if that is root, the members of its socketGroup; others can only "
        "look at the runs of their crontab. Ask to be added, or use a daemon of your own");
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

static void keep_reply(call *self) {
    (void)self;
}

void call_conclude_in(call *self, blocking_kind kind, void (*step)(call *self)) {
    self->conclude_kind = kind;
    self->conclude = step ? step : keep_reply;
}

void call_charge(call *self, size_t bytes) {
    if (!self->client || self->client->is_owner)
        return;
    self->memory += (int64_t)bytes;
    usage_add(self->client->uid, USAGE_MEMORY, (int64_t)bytes);
}

void call_add_memory(call *self, size_t bytes) {
    self->weight += bytes;
    call_charge(self, bytes);
}

void call_audit(const call *self, const char *format, ...) {
    char deed[1600];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(deed, sizeof deed, format, arguments);
    va_end(arguments);
    store_log(LOG_NOTICE, AUDIT_FORMAT "%s", self->client->name, (uid_t)self->client->uid, deed);
}

static void audit_request(const call *self) {
    const request_arguments *arguments = &self->arguments;
    bool is_for_pool = strncmp(self->op->name, "pool.", strlen("pool.")) == 0;
    const char *subject =
        is_for_pool ? (arguments->pool.data ? arguments->pool.data : DEFAULT_POOL) : arguments->name.data;
    buffer deed = {0};
    buffer_format(&deed, "%s%s%s", self->op->name, subject ? " " : "", subject ? subject : "");
    buffer_add_text(&deed, arguments->now == true ? " now" : "");
    if (arguments->settings) {
        json_t *settings = json_copy(arguments->settings);
        for (const field *each = POOL_FIELDS; each->name; each++)
            if (pool_settings_is_hook(each) && json_string_length(json_object_get(settings, each->name)))
                json_object_set_new(settings, each->name, json_string("..."));
        buffer_add_text(&deed, " ");
        text_add_json(&deed, settings);
        json_decref(settings);
    }
    call_audit(self, "%s", deed.data);
    buffer_free(&deed);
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

static void forget_answer(call *self) {
    json_decref(self->reply);
    self->reply = NULL;
    buffer_free(&self->line);
    self->has_failed = false;
    self->conclude = NULL;
}

static buffer token_of(const call *self) {
    buffer token = {0};
    buffer_format(&token, "%s %s", self->op->name, self->arguments.token.data);
    return token;
}

/* A resend hears what the first request heard, except that its job is no longer new. */
static bool replay(call *self) {
    buffer token = token_of(self);
    buffer stored = {0};
    if (store_token_find(self->client->uid, &token, &stored)) {
        forget_answer(self);
        self->reply = json_loads(stored.data, 0, NULL);
    }
    buffer_free(&stored);
    buffer_free(&token);
    const char *outcome = json_string_value(json_object_get(self->reply, "outcome"));
    if (outcome && strcmp(outcome, "accepted") == 0)
        json_object_set_new(self->reply, "outcome", json_string("duplicate"));
    return self->reply != NULL;
}

static void store_reply_under_token(call *self) {
    if (!self->arguments.token.data || self->has_failed)
        return;
    write_reply(self);
    buffer token = token_of(self);
    if (self->is_in_steps)
        store_token_remove(self->client->uid, &token);
    store_token_add(self->client->uid, &token, &self->line);
    buffer_free(&token);
}

static call_status run_once_per_token(call *self) {
    bool has_token = self->arguments.token.data;
    int halves = self->has_begun ? MEMORY_FOR_RESUMED_CALLS : MEMORY_FOR_NEW_CALLS;
    self->has_begun = true;
    if (self->needs_crontab && !store_schedules_have_crontab_of(self->client->uid)) {
        call_refuse_stranger(self);
        return call_fail(self);
    }
    self->is_replay = has_token && replay(self);
    if (self->is_replay)
        return CALL_REPLIED;
    if (!usage_has_memory(self->client->uid, self->memory, halves, &self->why) ||
        (has_token && !quota_check_token(self->client->uid, &self->why)))
        return call_fail(self);
    if (self->op->run(self) == CALL_PARKED)
        return CALL_PARKED;
    if (self->op->is_audited && !self->has_failed)
        audit_request(self);
    store_reply_under_token(self);
    return CALL_REPLIED;
}

static void stop_holding(void *subject, int64_t unused) {
    (void)unused;
    call *self = subject;
    steps_stop_waiting(&self->waiter);
    if (self->is_held)
        TAILQ_REMOVE(&self->client->held_calls, self, held_link);
    self->is_held = false;
}

/* False while an earlier call of the same client is held. */
static bool take_turn(call *self) {
    const call *first = TAILQ_FIRST(&self->client->held_calls);
    if (first && first != self) {
        if (!self->is_held)
            TAILQ_INSERT_TAIL(&self->client->held_calls, self, held_link);
        self->is_held = true;
        return false;
    }
    stop_holding(self, 0);
    if (!TAILQ_EMPTY(&self->client->held_calls))
        store_wake(&TAILQ_FIRST(&self->client->held_calls)->store_op);
    return true;
}

/* False if the request has left nothing for later steps. */
static bool hold_for_steps(call *self) {
    self->awaited = self->is_replay              ? steps_left_by_all()
                    : self->op->awaits_inherited ? steps_left_with_inherited()
                                                 : steps_left_by_operation();
    if (self->has_failed || !steps_await(&self->waiter, self->awaited, &self->store_op))
        return false;
    store_assign(&self->is_in_steps, true);
    TAILQ_INSERT_HEAD(&self->client->held_calls, self, held_link);
    self->is_held = true;
    store_on_rollback(stop_holding, self, 0);
    return true;
}

/* False while steps are left, unless the disk is too full for them. */
static bool finish_steps(call *self) {
    bool has_steps_left = steps_await(&self->waiter, self->awaited, &self->store_op);
    if (has_steps_left && !steps_are_stalled())
        return false;
    stop_holding(self, 0);
    call *later;
    TAILQ_FOREACH (later, &self->client->held_calls, held_link)
        store_wake(&later->store_op);
    if (self->is_replay) {
        replay(self); /* the first request may have finished its reply meanwhile */
    } else if (self->op->finish && has_steps_left) {
        self->why = *store_write_problem();
        problem_prefix(&self->why, "the %s has begun, and goes on when it can: ", self->op->name);
        call_fail(self);
    } else if (self->op->finish) {
        forget_answer(self);
        self->op->finish(self);
        store_reply_under_token(self);
    }
    return true;
}

static void leave(call *self) {
    if (self->op->leave && self->state)
        self->op->leave(self);
}

static store_status run_in_store(store_op *op) {
    call *self = CONTAINER_OF(op, call, store_op);
    if (self->is_in_steps) {
        if (!finish_steps(self))
            return STORE_PARKED;
    } else {
        forget_answer(self); /* an earlier run may have been rolled back */
        if ((!self->has_begun && !take_turn(self)) || run_once_per_token(self) == CALL_PARKED || hold_for_steps(self))
            return STORE_PARKED;
    }
    leave(self);
    return STORE_FINISHED;
}

static void on_refused(store_op *op) {
    call *self = CONTAINER_OF(op, call, store_op);
    stop_holding(self, 0);
    leave(self);
    if (self->is_in_steps) /* its changes are stored, and only its token's reply is not the last one */
        return;
    self->why = *store_write_problem();
    problem_prefix(&self->why, "nothing was changed: ");
    call_fail(self);
    self->conclude = NULL;
}

static void deliver(loop_message *message) {
    call *self = CONTAINER_OF(message, call, message);
    write_reply(self);
    self->stage = CALL_ANSWERED;
    self->on_progress(self);
}

static void write_and_charge_reply(call *self) {
    write_reply(self);
    self->has_failed = false; /* the error is in the line now */
    call_charge(self, self->line.size);
}

static void run_conclusion(blocking_task *started) {
    call *self = CONTAINER_OF(started, call, task);
    self->conclude(self);
    write_and_charge_reply(self);
    loop_post(&self->message);
}

static void on_stored(store_op *op) {
    call *self = CONTAINER_OF(op, call, store_op);
    self->message.deliver = deliver;
    self->task.run = run_conclusion;
    if (self->conclude) {
        blocking_add(self->conclude_kind, &self->task);
        return;
    }
    if (!self->client->is_owner) /* here, so that their next request finds it charged */
        write_and_charge_reply(self);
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
    self->store_op =
        (store_op){.run = run_in_store, .finished = on_stored, .refused = on_refused, .user = self->client->uid};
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
    if (usage_has_memory(self->client->uid, self->memory, MEMORY_FOR_NEW_CALLS, &self->why))
        self->prepare(self);
    else
        call_fail(self);
    if (has_answer(self))
        write_and_charge_reply(self);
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
    self->task = (blocking_task){.run = run_preparation, .user = self->client->uid};
    if (self->prepare && !has_answer(self))
        blocking_add(self->prepare_kind, &self->task);
    else
        hand_to_store(self);
}

static void on_parsed(loop_message *message) {
    call *self = CONTAINER_OF(message, call, message);
    call_start(self);
    self->on_progress(self);
}

static void run_parsing(blocking_task *started) {
    call *self = CONTAINER_OF(started, call, task);
    void (*parse)(call *) = self->prepare;
    self->prepare = NULL;
    parse(self);
    self->message.deliver = on_parsed;
    loop_post(&self->message);
}

void call_start_after(call *self, void (*parse)(call *self)) {
    self->prepare = parse;
    self->task = (blocking_task){.run = run_parsing, .user = self->client->uid};
    blocking_add(BLOCKING_JSON, &self->task);
}

call *call_refuse(const problem *why) {
    call *self = call_create();
    self->why = *why;
    call_fail(self);
    hand_to_store(self);
    return self;
}

bool call_goes_alone(const call *self) {
    return self->op && (self->op->goes_alone || (self->form->filters && request_has_filter(&self->arguments, false)));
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
    if (self->memory)
        usage_add(self->client->uid, USAGE_MEMORY, -self->memory);
    if (self->state)
        self->op->release(self);
    if (self->timer)
        event_free(self->timer);
    fields_free(ARGUMENT_FIELDS, &self->arguments);
    id_set_free(&self->ids);
    free(self->search.ranges);
    buffer_free(&self->line);
    free(self);
}
