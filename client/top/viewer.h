/* The screen of `top` that shows one job, and the end of its output. */
#pragma once

#include "client/top/model.h"

/* All zero but `id` to begin with. */
typedef struct {
    int64_t id; /* 0 while it is closed */
    json_t *job;
    buffer streams[2];
    int64_t ends[2];    /* their offsets */
    int lines_from_end; /* at 0 it follows the output */
} viewer;

void viewer_refresh(viewer *self, model *known, buffer *complaint);

/* All but the last line. */
void viewer_draw(viewer *self);
void viewer_close(viewer *self);
