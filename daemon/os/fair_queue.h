/* A queue in which users take turns, one item each, and each user's items keep their order. Not locked. All zero is an
 * empty one, and the items are borrowed. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

/* Part of the caller's struct. */
typedef struct fair_item {
    TAILQ_ENTRY(fair_item) link;
    struct fair_line *line;
} fair_item;

typedef struct {
    TAILQ_HEAD(, fair_line) turns; /* the users who have items */
    void *lines;                   /* by user; they are kept */
} fair_queue;

void fair_queue_add(fair_queue *self, fair_item *added, int64_t user);
/* NULL if it is empty. */
fair_item *fair_queue_first(const fair_queue *self);
/* It ends that user's turn. */
void fair_queue_remove(fair_queue *self, fair_item *removed);
