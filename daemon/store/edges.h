/* Which jobs must succeed before which. Store thread only. An edge stays as long as its child, also when the parent has
 * been removed. The caller frees the sets and buffers that are filled in. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/id_set.h"

/* What has become of the parent. The numbers are stored. */
typedef enum { EDGE_PENDING, EDGE_MET, EDGE_BROKEN } edge_state;

void store_edge_add(int64_t parent, int64_t child, edge_state state);

/* Sets all of the parent's edges. Adds the children for which that is a change to the empty set. */
void store_edges_set(int64_t parent, edge_state state, id_set *children);

/* A parent whose edge to the child is in that state, or UNSET. */
int64_t store_edge_find(int64_t child, edge_state state);

/* These append the ids as int64_t. */
void store_edges_parents(int64_t child, buffer *out);
void store_edges_unfinished_parents(int64_t child, int64_t limit, buffer *out);

bool store_edges_reach_unfinished(int64_t parent);
