/* What a notice says, and the forms in which its targets get that. Users' text stays text in each. Pure functions. */
#pragma once

#include "proto/base/buffer.h"

#include <jansson.h>

enum { NOTICE_OUTPUT_BYTES = 2000 }; /* of each stream */

/* Appends the last lines of the end of a stream, made safe. With `is_cut`, the text starts inside the stream. */
void notice_message_add_lines(buffer *out, const buffer *tail, bool is_cut);

/* Adds `subject` and `text` to an object that has `event`, `host`, and the facts of docs/notices.md. */
void notice_message_complete(json_t *message);

/* These are for a complete message with an `id`. */
void notice_message_add_mail(buffer *out, const json_t *message, const char *addresses);
/* For `curl --config`, so that the URL is in no argument. */
void notice_message_add_post(buffer *out, const json_t *message, const char *url);
void notice_message_set_variables(buffer *environment, const json_t *message);
