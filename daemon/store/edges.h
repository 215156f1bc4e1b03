/* Which jobs must end before which. Store thread only. An edge stays as long as its child, also when the parent has
 * been removed. The caller frees the sets and buffers that are filled in. */
#pragma once

#include "daemon/model/job_life.h"
#include "proto/base/buffer.h"
#include "proto/base/id_set.h"

/* What has become of the parent, for this child. The numbers are stored. */
typedef enum {
    EDGE_PENDING,
    EDGE_MET,
    EDGE_BROKEN,    /* it is in `after`, and did not succeed */
    EDGE_TRIGGERED, /* it is in `afterFailure`, and did not succeed */
} edge_state;

typedef struct {
    int64_t parent;
    int64_t child;
    edge_state state;
    unsigned kinds; /* bits of after_kind */
} edge;

/* If there is one already, it gets these kinds too. */
void store_edge_add(edge added);
void store_edge_remove(int64_t parent, int64_t child);
void store_edge_set(int64_t parent, int64_t child, edge_state state);
/* Removes the child's edges that are of this kind alone, and takes it from the others. */
void store_edges_remove_kind(int64_t child, after_kind kind);

/* Moves to the parent's next child. False at the end. */
bool store_edge_next_child(edge *at);
/* Visits the child's edges that are broken or triggered. */
void store_edges_each_failed(int64_t child, void (*visit)(edge failed));

/* A pending edge from this parent holds a job back while those of one kind are being stored. The lists leave it out. */
#define PARENTS_TO_COME(kind) (-(int64_t)(kind))
bool store_edges_are_to_come(int64_t child);
/* For any of these jobs, or any that they depend on. */
bool store_edges_are_to_come_above(const id_set *jobs);

/* A parent whose edge to the child is in that state, or UNSET. */
int64_t store_edge_find(int64_t child, edge_state state);
parents_state store_edges_sum_up(const job_row *child);
/* Whether it was skipped only because nothing in its `afterFailure` failed. */
bool store_job_is_unneeded(const job_row *job);

/* These append the ids as int64_t. */
void store_edges_parents(int64_t child, after_kind kind, buffer *out);
void store_edges_unfinished_parents(int64_t child, int64_t limit, buffer *out);

bool store_edges_reach_unfinished(int64_t parent);
/* A job of the set that is this one or depends on it, directly or not; or UNSET. */
int64_t store_edges_find_dependant(int64_t job, const id_set *among);
