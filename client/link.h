/* A connection to the daemon that rides out its restart: requests that have no reply yet are sent again. So each must
 * be safe to repeat, if need be through a token. Whatever cannot be mended ends the program. */
#pragma once

#include "client/options.h"
#include "proto/exchange.h"
#include "proto/token.h"

#include <signal.h>

/* All zero to begin with; it connects on first use. */
typedef struct {
    exchange connection;
    bool was_lost; /* set at each reconnection, for the user to clear */
    buffer unanswered;
} daemon_link;

void link_choose_daemon(const invocation *command);

/* NULL if there is no telling. */
const char *link_socket_path(void);

/* Whether it has found a daemon with --crontab, where root stands for the owner. */
bool link_is_to_container(void);

/* The job that this program runs in, if that belongs to the chosen daemon; else UNSET. */
int64_t link_calling_job(void);

/* Requests are taken over, and replies are the caller's. A reply may be an error. */
void link_send(daemon_link *self, json_t *request);
void link_send_line(daemon_link *self, const buffer *line);
json_t *link_receive(daemon_link *self);
json_t *link_try(daemon_link *self, json_t *request);

/* On a connection of its own, with no second try. NULL if no reply came in time. */
json_t *link_try_once(json_t *request, int patience_ms);

/* Ends the program with the reply's message if it is an error. Else returns it, without "ok". */
json_t *link_expect(json_t *reply);
json_t *link_call(daemon_link *self, json_t *request);

/* Waits for the next line on any of the links that have a request out, and returns that link. NULL after `timeout_ms`
 * (-1 for none) or a signal. With `keeps_request`, the request stays out, as one for a stream does. */
daemon_link *link_await(daemon_link *const *links, size_t count, int timeout_ms, bool keeps_request, json_t **reply);

/* These signals, which the caller has blocked, are let through while a link waits. */
void link_allow_signals(const sigset_t *mask_while_waiting);

void link_close(daemon_link *self);

/* Fields for requests. */
void link_add_caller(json_t *request);

/* If its op takes one. */
void link_add_token(json_t *request);

/* Copies the option, if it was given, to the field of the same name. */
void link_add_option(json_t *request, const invocation *command, const char *name);

/* "" unless the reply is an error. */
const char *reply_error_code(const json_t *reply);
const char *reply_error_message(const json_t *reply);
