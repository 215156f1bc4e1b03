/* One line on stderr for each message, with users' text escaped. Any thread. */
#pragma once

#include <syslog.h>

/* `priority` is syslog's. */
void log_message(int priority, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Exits with status 1 at once and touches no file, so that the next start recovers as after a crash. */
_Noreturn void log_fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));
