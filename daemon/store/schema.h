/* The database's tables. Entry N of the list takes a database from version N to N + 1. A released entry never changes.
 */
#pragma once

/* What a job's row takes beside its numbers, as store_job_text_size has it. */
#define JOB_TEXT_SIZE                                                                                                  \
    "length(CAST(coalesce(command, '') || coalesce(name, '') || coalesce(key, '') || coalesce(unique_value, '')"       \
    " || coalesce(cwd, '') || coalesce(env_file, '') AS BLOB)) + coalesce(length(argv), 0) + coalesce(length(locks), " \
    "0)"                                                                                                               \
    " + coalesce(length(notify), 0) + 32 * has_after"

enum { SCHEMA_VERSION = 3, SCHEMA_APPLICATION_ID = 0x6a6f6264 /* "jobd" */ };

extern const char *const SCHEMA_MIGRATIONS[SCHEMA_VERSION];
