/* The reader of crontabs. Any thread; the caller frees the result with crontab_free. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/frame.h"

#include <jansson.h>

typedef struct {
    /* Each job: line, cron, user, command, stdin and env; mailsOnlyFailures and isQuiet where they are true; and
     * `options`, where it has a `# jobd:` comment. */
    json_t *entries;
    /* Strings of the form "FILE:LINE: cause". A line with an error is left out, and costs no other. */
    json_t *errors;
    json_t *warnings;
    json_t *bad_options;  /* likewise; their lines run without them */
    json_t *broken_lines; /* by the `name` of each line that has one, and an error: the cause */
    bool names_unknown_zone;
} crontab;

/* What a file in the spool may hold: a table, and the header that `crontab` puts before it. */
enum { LARGEST_SPOOL_FILE = LARGEST_CRONTAB + 256 };

/* A system table has a user before each command. A container's may have seven fields, and need not suit cron. */
typedef enum { CRONTAB_OF_USER, CRONTAB_OF_SYSTEM, CRONTAB_OF_CONTAINER } crontab_kind;

crontab crontab_parse(const char *file_name, const char *text, size_t size, crontab_kind kind);
void crontab_free(crontab *self);

/* Adds the settings of a file such as /etc/environment to the object. Other lines are passed over. */
void crontab_read_environment(const char *path, json_t *variables);
