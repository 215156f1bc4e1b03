/* The streams of ended attempts that are too short to be worth a file. Store thread only. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

void store_short_output_add(int64_t job, int64_t attempt, int stream, const buffer *data);
/* Leaves the buffer without a value if the stream is not here. */
void store_short_output_load(int64_t job, int64_t attempt, int stream, buffer *data);
/* Of all the job's attempts. Returns how many bytes those were. */
int64_t store_short_outputs_remove(int64_t job);
