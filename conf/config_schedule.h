/* A schedule's settings as a file gives them: in a section of jobd.conf, or above a crontab's line. */
#pragma once

#include "conf/calendar/schedule_rule.h"
#include "proto/job_spec.h"

typedef struct {
    char name[LONGEST_NAME + 1];
    int line; /* of its header */
    schedule_rule rule;
    job_spec job;
} config_schedule;

void config_schedule_init(config_schedule *self, const char *name, int line);
bool config_schedule_set(config_schedule *self, const char *key, const char *value, problem *why);
/* For a key that may be repeated. An empty value says that there is none, in place of a default. */
bool config_schedule_add_label(const field *setting, void *record, const char *value, problem *why);

/* Checks it, and returns a new object with line, rule and job. NULL on an error. */
json_t *config_schedule_finish(const config_schedule *self, problem *why);
void config_schedule_free(config_schedule *self);
