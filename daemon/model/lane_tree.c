#include "daemon/model/lane_tree.h"

#include <sys/param.h>

enum { LEFT, RIGHT };

/* It looks random, which keeps the tree shallow. */
static uint64_t weight_of(const lane_node *node) {
    uint64_t mixed = (node->head ^ node->head >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return mixed ^ mixed >> 31;
}

static void summarize(lane_node *node, size_t width) {
    lane_summary *all = &node->all;
    int64_t *least = memcpy(all->least, node->own.least, width * sizeof *least);
    *all = node->own;
    all->least = least;
    for (int side = LEFT; side <= RIGHT; side++) {
        if (!node->children[side])
            continue;
        const lane_summary *below = &node->children[side]->all;
        for (size_t i = 0; i < width; i++)
            least[i] = MIN(least[i], below->least[i]);
        all->wanted |= below->wanted;
        if (task_is_dropped_before(below->victim, all->victim)) {
            all->victim = below->victim;
            all->lane_of_victim = below->lane_of_victim;
        }
    }
}

static void summarize_upwards(lane_node *node, size_t width) {
    for (; node; node = node->parent)
        summarize(node, width);
}

static lane_node **link_to(lane_node **root, const lane_node *node) {
    return node->parent ? &node->parent->children[node->parent->children[RIGHT] == node] : root;
}

/* Puts the node in its parent's place. */
static void rotate_up(lane_node **root, lane_node *node) {
    lane_node *parent = node->parent;
    int side = parent->children[RIGHT] == node;
    lane_node *inner = node->children[!side];
    *link_to(root, parent) = node;
    node->parent = parent->parent;
    node->children[!side] = parent;
    parent->parent = node;
    parent->children[side] = inner;
    if (inner)
        inner->parent = parent;
}

void lane_tree_insert(lane_node **root, lane_node *added, size_t width) {
    added->parent = added->children[LEFT] = added->children[RIGHT] = NULL;
    lane_node **link = root;
    for (; *link; link = &(*link)->children[added->head > (*link)->head])
        added->parent = *link;
    *link = added;
    for (lane_node *parent; (parent = added->parent) && weight_of(parent) < weight_of(added);) {
        rotate_up(root, added);
        summarize(parent, width);
    }
    summarize_upwards(added, width);
}

void lane_tree_remove(lane_node **root, lane_node *removed, size_t width) {
    lane_node **children = removed->children;
    while (children[LEFT] && children[RIGHT])
        rotate_up(root, children[weight_of(children[RIGHT]) > weight_of(children[LEFT])]);
    lane_node *only = children[children[RIGHT] != NULL];
    *link_to(root, removed) = only;
    if (only)
        only->parent = removed->parent;
    summarize_upwards(removed->parent, width);
}

static bool matches(const lane_summary *summary, const lane_query *query) {
    return (!query->any_of || (summary->wanted & query->any_of)) &&
           (!query->limits || amounts_fit(summary->least, query->limits, query->width));
}

static bool is_worth_entering(const lane_node *node, const lane_query *query) {
    return node && matches(&node->all, query);
}

static lane_node *descend(lane_node *node, const lane_query *query) {
    while (is_worth_entering(node->children[LEFT], query))
        node = node->children[LEFT];
    return node;
}

static lane_node *step(lane_node *node, const lane_query *query) {
    if (is_worth_entering(node->children[RIGHT], query))
        return descend(node->children[RIGHT], query);
    while (node->parent && node->parent->children[RIGHT] == node)
        node = node->parent;
    return node->parent;
}

static lane_node *skip_to_match(lane_node *node, const lane_query *query) {
    for (; node && node->head < query->before; node = step(node, query))
        if (matches(&node->own, query))
            return node;
    return NULL;
}

lane_node *lane_tree_first(lane_node *root, const lane_query *query) {
    return is_worth_entering(root, query) ? skip_to_match(descend(root, query), query) : NULL;
}

lane_node *lane_tree_next(lane_node *from, const lane_query *query) {
    return skip_to_match(step(from, query), query);
}
