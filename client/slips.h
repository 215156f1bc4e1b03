/* Catches at the submit what would fail later with 127. */
#pragma once

#include "client/options.h"
#include "proto/job_spec.h"

void slips_warn_of_missing_program(const invocation *command, const job_spec *spec);
