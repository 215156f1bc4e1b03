/* The settings that are stored with a batch, as `batch` and `set` take them. Wrong usage ends the program. */
#pragma once

#include "client/link.h"

/* A new object of those that were given. For `set`, an empty value is null. */
json_t *batch_options_read(const invocation *command);

/* Moves `notify` and `notifyOn` from a job's fields into the settings. */
void batch_options_move_notices(json_t *settings, json_t *job_fields);

/* Sends them for the batch that --batch names, and returns the reply, which may be an error. With `has_more`, its
 * notice waits for a further request. */
json_t *batch_options_store(const invocation *command, daemon_link *jobd, json_t *settings, bool has_more);

/* Appends the settings in a reply, as the options that set them. */
void batch_options_describe(buffer *out, const json_t *batch);
