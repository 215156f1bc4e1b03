/* Writes lines to stdout and stderr from threads of its own, so that a reader who stalls holds up nothing. Lines that
 * find no room are dropped, and their count is logged. Any thread. */
#pragma once

#include "proto/base/buffer.h"

#include <jansson.h>

/* Main thread, before any other starts. The log goes through here from now on, and the rest is flushed at the exit. */
void console_open(bool writes_json);
bool console_writes_json(void);

/* Whole lines, for descriptor 1 or 2. It may wait a moment for a reader who keeps up. */
void console_add(int fd, const buffer *lines);

/* A line of the log. In JSON it also has the members of `details`, which may be NULL. */
void console_log(int priority, const char *message, json_t *details);
