/* Jobs as clients and hooks see them. Store thread only; results are new references. */
#pragma once

#include "daemon/store/job_rows.h"

enum { REPORT_ATTEMPTS = 1, REPORT_ENV_AND_INPUT = 2 };

json_t *report_job(const job_row *job, unsigned details);

/* The `submit` request that would make the job again. */
json_t *report_request(const job_spec *spec);

/* Cuts a long text in the object, leaves out any other long value, and then adds `shortened`. */
void report_shorten(json_t *object, size_t longest);
