/* One request on its way: parsed on the event loop, perhaps prepared by a blocking task, run on the store thread, and
 * delivered back to the event loop once its changes are on disk. One thread has it at a time. The event loop frees it.
 */
#pragma once

#include "daemon/jobs/retention.h"
#include "daemon/jobs/steps.h"
#include "daemon/jobs/submit.h"
#include "daemon/jobs/waits.h"
#include "daemon/os/blocking.h"
#include "daemon/os/loop.h"
#include "daemon/store/job_scan.h"
#include "proto/request.h"

#include <stdatomic.h>

/* Who is asking. It belongs to the connection, which outlives its calls. */
typedef struct {
    int64_t uid; /* the id of os/accounts.h */
    const char *name;
    bool is_owner;
    bool is_allowed;
    job_hold *hold; /* made by the first request that asks for one */
    /* Store thread: a call whose work goes on in steps, and behind it the later ones, which must see all its effects.
     */
    TAILQ_HEAD(, call) held_calls;
} client;

/* What each connection may hold even when its user is out of memory. */
#define SMALL_MESSAGE ((size_t)64 * KIB)

typedef struct call call;

typedef enum {
    CALL_REPLIED,
    CALL_PARKED, /* its store operation will be woken */
} call_status;

/* How the daemon serves an op. */
typedef struct {
    const char *name;
    /* Store thread, inside a transaction. It sets the reply, or returns call_fail. */
    call_status (*run)(call *self);
    /* The rest is optional. */
    bool needs_no_store; /* so the event loop may run it, and it is answered even while the disk hangs */
    bool goes_alone;     /* it may take long or answer at length, so the connection's next request waits for it */
    bool is_audited;     /* its success is logged, with the user */
    bool
        awaits_inherited; /* it has no token, and a resend must not be answered before the first one's steps are done */
    size_t reply_size;    /* what its reply may take while it waits to be sent */
    /* Event loop, or for a long request a blocking thread. It may answer, or ask for a blocking task with
     * call_prepare_in. `job` has the fields that are not the op's.
     */
    bool (*parse)(call *self, const json_t *job);
    /* As if `parse` had given them to call_prepare_in. */
    void (*prepare)(call *self);
    blocking_kind prepare_kind;
    /* Store thread, if `run` has left work for later steps, once those are done: makes the reply anew. */
    void (*finish)(call *self);
    /* Store thread, when the call has its answer: leave every list. */
    void (*leave)(call *self);
    /* Event loop, at the end: free `state`. */
    void (*release)(call *self);
} op_handler;

struct call {
    const op_handler *op;
    const op_form *form;
    client *client;
    request_arguments arguments;
    id_set ids; /* from `id` or `ids`; or what the filters have found */
    bool has_searched;
    job_scan search;
    void *state;      /* the op's own */
    const char *text; /* of the request, until it is parsed; borrowed */
    size_t text_length;

    json_t *reply;
    buffer line; /* the reply as text; an op may fill this in place of `reply` */
    problem why;
    bool has_failed;
    bool takes_connection;
    bool needs_crontab; /* its user is served only if a crontab has a line of theirs */

    atomic_bool has_timed_out;
    atomic_bool is_abandoned; /* nobody will read the reply, so it must not wait for anything */

    int64_t memory; /* what its user is charged for it */

    /* For the connection. */
    void (*on_progress)(call *self);
    void *connection;
    size_t weight;         /* its memory, with what its reply may take */
    size_t counted_weight; /* as it was when the connection last looked */
    enum { CALL_PREPARING, CALL_RUNNING, CALL_ANSWERED } stage;
    TAILQ_ENTRY(call) link;

    /* For call.c. */
    void (*prepare)(call *self);
    void (*conclude)(call *self);
    blocking_kind prepare_kind;
    blocking_kind conclude_kind;
    bool has_begun;
    bool is_replay;
    bool is_held;
    int64_t is_in_steps;
    request_range awaited;
    steps_waiter waiter;
    TAILQ_ENTRY(call) held_link;
    store_op store_op;
    blocking_task task;
    loop_message message;
    struct event *timer;
};

/* Event loop. Between the two, the caller fills in the client, the op and its arguments. */
call *call_create(void);
void call_start(call *self);
/* The same, once `parse` has filled it in on a blocking thread. */
void call_start_after(call *self, void (*parse)(call *self));

/* Event loop: a call that is answered already, with this error. */
call *call_refuse(const problem *why);
/* Sets `why`, and is false. */
bool call_refuse_stranger(call *self);

void call_abandon(call *self);
/* Whether the connection's next request must wait for its reply. */
bool call_goes_alone(const call *self);
void call_free(call *self);

/* For ops. */

/* While it is parsed: the request takes so much more memory. */
void call_add_memory(call *self, size_t bytes);

/* The same on any thread, once the connection has the call. */
void call_charge(call *self, size_t bytes);

#define AUDIT_FORMAT "%s (uid %u): "
/* Store thread: logs, after the commit, that the client has done this. */
void call_audit(const call *self, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Has `step` run on a blocking thread before the store sees the call. It may answer or fail the call. */
void call_prepare_in(call *self, blocking_kind kind, void (*step)(call *self));

/* From `run`: has `step` run on a blocking thread after the commit, to make the reply. With NULL, that thread only
 * writes the reply as text. */
void call_conclude_in(call *self, blocking_kind kind, void (*step)(call *self));

/* The reply is {"ok":true} with these fields, which it takes over; they may be NULL. */
call_status call_reply(call *self, json_t *fields);

/* For a reply that was begun as text in `line`: adds these fields, which it takes over, and ends it. */
void call_end_line(call *self, json_t *fields);

/* The reply is the error in `why`. */
call_status call_fail(call *self);
#define CALL_FAIL(self, ...) (problem_set(&(self)->why, __VA_ARGS__), call_fail(self))

/* Whose jobs the client may see: its own, or everyone's (UNSET). */
int64_t call_viewer(const call *self);

/* A `release` for a `state` that is one allocation. */
void call_free_state(call *self);

/* Store thread: keeps these jobs while the connection lasts, if the request asked for that. */
void call_hold(const call *self, int64_t first, int64_t last);
