/* Finds which of the wanted jobs a batch has already, by their command and directory. */
#pragma once

#include "client/batch/batch_jobs.h"
#include "client/link.h"
#include "proto/base/id_set.h"

typedef struct {
    id_set to_retry; /* the caller frees it */
    size_t succeeded;
    size_t unfinished;
    bool has_jobs;   /* any at all, wanted or not */
    bool is_running; /* likewise */
} resumption;

/* Sets the id of each job that is found. The daemon keeps those jobs for as long as the link is open. */
resumption resume_find(const invocation *command, daemon_link *jobd, batch_jobs *wanted, int64_t *ids);

/* A new object of the options that were given, are the same for all jobs, and say how a job runs. */
json_t *resume_find_changes(const invocation *command, const batch_jobs *wanted);
