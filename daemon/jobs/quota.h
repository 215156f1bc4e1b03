/* The limits on what each user stores, which spare the daemon's owner. Store thread, inside a transaction. */
#pragma once

#include "daemon/jobs/lifecycle.h"

bool quota_check(int64_t uid, int64_t more_jobs, problem *why);
job_observer quota_observe;

/* maxBytesPerUser, or its default on this disk. Any thread. */
int64_t quota_byte_limit(void);
/* How many more bytes the user may store; it may be below zero. `why` is set to what a refusal says. */
int64_t quota_bytes_left(int64_t uid, problem *why);
/* For a request that stores nothing but its token. It works past the limit too, since it may free space. */
bool quota_check_token(int64_t uid, problem *why);
/* How much output the user's running jobs may keep between them. That leaves a part for submits. */
int64_t quota_output_left(int64_t uid);

/* A notice counts against both limits, but may go some way past them: it may be what tells of that. */
bool quota_check_notice(int64_t uid, problem *why);
