/* What `top` knows of the daemon, and what the user has selected. The program has one thread and one model. */
#pragma once

#include "proto/exchange.h"

enum { RATE_SAMPLES = 20 };

typedef enum { SECTION_POOLS, SECTION_JOBS, SECTION_SCHEDULES, SECTION_NODES, SECTION_COUNT } section;

typedef struct {
    exchange daemon;
    bool is_connected; /* if not, the rest is what was last seen */
    json_t *figures;
    json_t *resources;
    buffer search;               /* only jobs with this in their name or command are listed */
    json_t *rows[SECTION_COUNT]; /* arrays; a pool has its `name` too */
    double rates[RATE_SAMPLES];  /* attempts a second; the newest is last */
    int64_t counted_at;
    int64_t counted;

    section section;
    size_t selected[SECTION_COUNT];
} model;

/* The selection stays on the same pool, job or schedule wherever its row goes. */
void model_refresh(model *self);

/* NULL in an empty section. */
const json_t *model_selection(const model *self);

/* Moves by rows, and on into the next section that has any. */
void model_move(model *self, int rows);
void model_next_section(model *self);
/* After a change of `search`: drops the selected job, which may not match. */
void model_begin_search(model *self);

/* Takes the request over. NULL, with a line for the user in `complaint`, if it fails. */
json_t *model_ask(model *self, json_t *request, buffer *complaint);
