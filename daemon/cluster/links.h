/* A job's parents in the form that sql/dependencies.sql takes. Pure functions. */
#pragma once

#include "proto/job_spec.h"

/* Sorts the parents in the job's JSON and names each once, as they are reported, and returns a new array of links. A
 * list that is empty becomes null with `keeps_empty`, and else goes. */
json_t *links_take(const job_spec *spec, json_t *job, bool keeps_empty);
