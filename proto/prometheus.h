/* The reply to `metrics` in Prometheus's text format. Any thread. */
#pragma once

#include "proto/base/buffer.h"

#include <jansson.h>

/* Appends the text. A figure that is missing or null gets no sample. */
void prometheus_format(buffer *out, const json_t *figures);
