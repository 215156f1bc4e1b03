/* /stats, /metrics and /healthz. Event loop, unless said otherwise. */
#pragma once

#include "conf/config.h"

/* The socket that a config asks for. All zero is "no change". */
typedef struct {
    char *address; /* NULL for no change; empty for none */
    int fd;
} http_change;

/* One thread at a time, which may block. --http overrides the config. On success the caller frees `change`. */
bool http_prepare(const config *wanted, http_change *change, problem *why);

/* Any thread. It takes the change over. */
void http_apply(http_change *change);
void http_change_free(http_change *change);

void http_init(void);
