/* Which jobs must succeed before which. Store thread only. An edge stays as long as its child, also when the parent has
 * been removed. The caller frees the sets and buffers that are filled in. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/id_set.h"

/* What has become of the parent. The numbers are stored. */
typedef enum { EDGE_PENDING, EDGE_MET, EDGE_BROKEN } edge_state;

void store_edge_add(int64_t parent, int64_t child, edge_state state);

void store_edge_set(int64_t parent, int64_t child, edge_state state);
void store_edge_remove(int64_t parent, int64_t child);
/* The parent's first child above `after`, or UNSET. */
int64_t store_edge_next_child(int64_t parent, int64_t after, edge_state *state);

/* A pending edge from this parent holds a job back while its own are being stored. The lists below leave it out. */
enum { PARENTS_TO_COME = 0 };

/* A parent whose edge to the child is in that state, or UNSET. */
int64_t store_edge_find(int64_t child, edge_state state);

/* These append the ids as int64_t. */
void store_edges_parents(int64_t child, buffer *out);
void store_edges_unfinished_parents(int64_t child, int64_t limit, buffer *out);

bool store_edges_reach_unfinished(int64_t parent);
