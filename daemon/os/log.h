/* One line on stderr for each message, with users' text escaped. Any thread. */
#pragma once

#include "proto/base/buffer.h"

#include <syslog.h>

/* `priority` is syslog's. */
void log_message(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Main thread, before any other starts. `write` gets each message in place of stderr, and `flush` is called before a
 * fatal exit. */
void log_redirect(void (*write)(int priority, const char *message), void (*flush)(void));

/* The line that stderr would get, with its newline. */
void log_add_line(buffer *out, int priority, const char *message);

/* Exits with status 1 at once and touches no file, so that the next start recovers as after a crash. */
_Noreturn void log_fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* For what only a bug can break. The transaction in progress is lost, and nothing that it did was acknowledged. */
#define INVARIANT(condition)                                                                                           \
    ((condition) ? (void)0 : log_fatal("internal error: %s:%d: %s", __FILE__, __LINE__, #condition))
