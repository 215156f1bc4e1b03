/* A connection to a daemon that gives up quickly and repeats nothing, for programs that have better things to do than
 * wait. One thread at a time; the holder calls exchange_close. */
#pragma once

#include "proto/frame.h"

/* The rest starts as zero; it connects on first use, and again after a failure. */
typedef struct {
    const char *path;
    int patience_ms; /* for each read or write */
    int fd;
    bool is_open;
    frame_reader input;
} exchange;

/* Sends a request and returns its reply, which may be an error. It takes the request over. NULL, with the connection
 * closed, if no reply came. */
json_t *exchange_ask(exchange *self, json_t *request);

/* The same for an array of requests, which are pipelined. The result is an array of their replies. */
json_t *exchange_ask_all(exchange *self, json_t *requests);

/* The next line, if it has arrived; else NULL. A lost connection shows in `is_open`. */
json_t *exchange_poll(exchange *self);

void exchange_close(exchange *self);
