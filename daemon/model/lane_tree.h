/* Lanes in the order of their first tasks. Each node knows the least that anything below it needs, so a search for
 * what fits passes over whole branches. A treap; NULL is an empty one. Not locked, and the nodes are borrowed. */
#pragma once

#include "daemon/model/ledger.h"
#include "daemon/model/task_queue.h"

/* Of one node, or of a node and all below it. */
typedef struct {
    int64_t *least; /* an amount for each resource */
    resource_set wanted;
    task victim; /* the task that a full queue would drop first */
    struct lane *lane_of_victim;
} lane_summary;

typedef struct lane_node {
    /* The caller sets these two, and the storage of `all.least`, while the node is in no tree. */
    task head;
    lane_summary own;
    lane_summary all;
    struct lane_node *parent;
    struct lane_node *children[2];
} lane_node;

/* `width` is the number of resources. */
void lane_tree_insert(lane_node **root, lane_node *added, size_t width);
void lane_tree_remove(lane_node **root, lane_node *removed, size_t width);

typedef struct {
    const int64_t *limits; /* NULL for none */
    resource_set any_of;   /* unless it is 0, one of these must be wanted */
    task before;           /* it may be lowered during a search */
    size_t width;
} lane_query;

/* The matches, in order. A node that stands for a tree matches if something in there may. */
lane_node *lane_tree_first(lane_node *root, const lane_query *query);
lane_node *lane_tree_next(lane_node *from, const lane_query *query);

#define LANE_TREE_EACH(each, root, query)                                                                              \
    for (lane_node * (each) = lane_tree_first(root, query); (each); (each) = lane_tree_next(each, query))
