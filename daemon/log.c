#include "daemon/log.h"

#include "proto/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static void write_line(int priority, const char *format, va_list arguments) {
    char message[2048];
    vsnprintf(message, sizeof message, format, arguments);
    buffer line = {0};
    text_escape(&line, message, strlen(message));
    fprintf(stderr, "jobd: %s%s\n",
            priority <= LOG_ERR       ? "error: "
            : priority == LOG_WARNING ? "warning: "
                                      : "",
            line.data);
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
    _exit(1);
}
