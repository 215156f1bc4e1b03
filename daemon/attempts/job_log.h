/* Puts an attempt's start, lines and result on the console, each after its schedule's name and its job's id. For the
 * attempt's worker. It does nothing for an order without a `log_tag`. */
#pragma once

#include "daemon/attempts/attempt.h"

/* The caller sets `order`, and the rest starts as zero. */
typedef struct {
    const attempt_order *order;
    buffer unfinished[STREAM_COUNT]; /* the start of a line */
} job_log;

void job_log_start(const attempt_order *order);
void job_log_add(job_log *self, int stream, const buffer *bytes);
/* Writes what lacks its newline, and frees that. */
void job_log_flush(job_log *self);
void job_log_result(const attempt_order *order, const attempt_result *result);
