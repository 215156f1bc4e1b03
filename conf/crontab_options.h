/* The options of a crontab's line, from the `# jobd:` comments above it. Any thread. */
#pragma once

#include "conf/config_schedule.h"

/* It is told of each option that is left out, and why. */
typedef void option_complaint(void *context, const char *cause);

/* All zero to begin with. */
typedef struct {
    config_schedule settings;
    int line; /* of the first comment; 0 while there is none */
    int count;
} crontab_options;

/* The text after `# jobd:`, or NULL for any other comment. */
const char *crontab_options_find(const char *comment);

void crontab_options_add(crontab_options *self, const char *text, int line, option_complaint *complain, void *context);

/* A new object of a schedule's and a job's fields, or NULL if there is no comment. It starts the next line's. */
json_t *crontab_options_take(crontab_options *self);

/* What the table's author may ask for. */
typedef struct {
    bool is_owner;
    bool is_member;
    const json_t *notifiers;
} crontab_rights;

/* Removes the options that go beyond those. */
void crontab_options_restrict(json_t *options, crontab_rights rights, option_complaint *complain, void *context);
