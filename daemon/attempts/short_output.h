/* Streams that are too short for a file of their own, which would take an inode and a block. Their runner keeps them
 * beside its journal, until they go into the database with the attempt's result. Store thread only. */
#pragma once

#include "daemon/attempts/output.h"
#include "daemon/model/job.h"

/* Moves an ended attempt's short streams into the database. If one is gone, the result then says so. */
void short_output_store(const side_place *place, attempt_result *result);

/* Fills in the query's `short_stream`, if the stream is one. `place` is only for an attempt that runs. */
void short_output_load(output_query *query, const side_place *place);

/* Whether less is kept of an ended attempt's output than was recorded for it. */
bool short_output_or_file_is_missing(int64_t job, int64_t attempt, const int64_t lengths[STREAM_COUNT]);
