/* A client's connection to a daemon. It repeats nothing; client/link.h builds on it to ride out a restart. One thread
 * at a time; the holder calls exchange_close. */
#pragma once

#include "proto/frame.h"

/* The rest starts as zero. */
typedef struct {
    const char *path;
    int patience_ms; /* for each read or write; -1 for no limit */
    int fd;
    bool is_open;
    frame_reader input;
} exchange;

/* Sends a request and returns its reply, which may be an error. It connects if need be, and takes the request over.
 * NULL, with the connection closed, if no reply came. */
json_t *exchange_ask(exchange *self, json_t *request);

/* The same for an array of requests, which are pipelined. The result is an array of their replies. */
json_t *exchange_ask_all(exchange *self, json_t *requests);

/* After one of those: the next line, if it has arrived; else NULL. A lost connection shows in `is_open`. */
json_t *exchange_poll(exchange *self);

void exchange_close(exchange *self);

/* The steps of the above, for a holder that connects and waits by itself. */

/* A failure shows when the reply is read. */
void exchange_send(exchange *self, const buffer *lines);

/* Reads once, and closes the connection at its end. False if nothing has come. */
bool exchange_read(exchange *self);

/* The next line that has been read, or NULL. One that is not JSON gives JSON's null. */
json_t *exchange_take(exchange *self);
