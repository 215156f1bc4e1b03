/* Writes the output of many jobs in a given order: each job's whole stdout and then its stderr, once it has ended. */
#pragma once

#include "client/link.h"

typedef struct {
    const int64_t *ids; /* a 0 is passed over */
    size_t count;
    void (*add_tag)(void *subject, size_t index, buffer *out); /* may be NULL */
    void *subject;
} output_order;

/* All but `order` starts as zero. The holder closes `link`. */
typedef struct {
    output_order order;
    daemon_link link;
    size_t next;
    int64_t ask_at;       /* on the steady clock */
    bool asks_one_by_one; /* the daemon has no op `outputs` */
} ordered_output;

bool ordered_output_is_done(ordered_output *self);

/* Sends a request on `link` if one is due. Returns when to call it again, on the steady clock, or UNBOUNDED. */
int64_t ordered_output_ask(ordered_output *self, bool have_all_ended);

/* Takes a reply on `link` over. Longer output is fetched through `helper`. */
void ordered_output_take(ordered_output *self, json_t *reply, daemon_link *helper);
