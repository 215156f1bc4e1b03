#include "daemon/os/log.h"

#include "proto/base/text.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

/* The variable alone may have been inherited by a daemon whose stderr goes elsewhere. */
static bool writes_to_journal(void) {
    const char *announced = getenv("JOURNAL_STREAM");
    struct stat stream;
    if (!announced || fstat(STDERR_FILENO, &stream) < 0)
        return false;
    char actual[48];
    snprintf(actual, sizeof actual, "%llu:%llu", (unsigned long long)stream.st_dev, (unsigned long long)stream.st_ino);
    return strcmp(announced, actual) == 0;
}

static void (*write_elsewhere)(int priority, const char *message);
static void (*flush_elsewhere)(void);

void log_redirect(void (*write)(int priority, const char *message), void (*flush)(void)) {
    write_elsewhere = write;
    flush_elsewhere = flush;
}

void log_add_line(buffer *out, int priority, const char *message) {
    if (writes_to_journal())
        buffer_format(out, "<%d>", priority);
    else
        buffer_format(out, "%s: %s", program_invocation_short_name,
                      priority <= LOG_ERR       ? "error: "
                      : priority == LOG_WARNING ? "warning: "
                                                : "");
    text_escape(out, message, strlen(message));
    buffer_add_text(out, "\n");
}

static void write_line(int priority, const char *format, va_list arguments) {
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    if (write_elsewhere) {
        write_elsewhere(priority, message);
        return;
    }
    buffer line = {0};
    log_add_line(&line, priority, message);
    fputs(line.data, stderr);
    buffer_free(&line);
}

void log_message(int priority, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(priority, format, arguments);
    va_end(arguments);
}

void log_fatal(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    write_line(LOG_CRIT, format, arguments);
    va_end(arguments);
    if (flush_elsewhere)
        flush_elsewhere();
    _exit(1);
}
