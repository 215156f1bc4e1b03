/* Catches at the submit what would fail later with 127. */
#pragma once

#include "client/link.h"
#include "proto/job_spec.h"

/* False where jobs run on another machine. */
bool slips_are_visible(const invocation *command);

/* Only the first warning is given. */
void slips_warn_of_missing_program(const job_spec *spec);
void slips_check_changed_program(daemon_link *jobd, int64_t id);
