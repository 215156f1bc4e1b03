#include "daemon/os/fair_queue.h"

#include "proto/base/id_tree.h"

typedef struct fair_line {
    int64_t user;
    TAILQ_HEAD(, fair_item) items;
    TAILQ_ENTRY(fair_line) link;
} fair_line;

void fair_queue_add(fair_queue *self, fair_item *added, int64_t user) {
    if (!self->lines)
        TAILQ_INIT(&self->turns);
    fair_line *line = id_tree_find(&self->lines, user);
    if (!line) {
        line = memory_zeroed(sizeof *line);
        line->user = user;
        TAILQ_INIT(&line->items);
        id_tree_add(&self->lines, line);
    }
    if (TAILQ_EMPTY(&line->items))
        TAILQ_INSERT_TAIL(&self->turns, line, link);
    TAILQ_INSERT_TAIL(&line->items, added, link);
    added->line = line;
}

fair_item *fair_queue_first(const fair_queue *self) {
    return TAILQ_EMPTY(&self->turns) ? NULL : TAILQ_FIRST(&TAILQ_FIRST(&self->turns)->items);
}

void fair_queue_remove(fair_queue *self, fair_item *removed) {
    fair_line *line = removed->line;
    TAILQ_REMOVE(&line->items, removed, link);
    TAILQ_REMOVE(&self->turns, line, link);
    if (!TAILQ_EMPTY(&line->items))
        TAILQ_INSERT_TAIL(&self->turns, line, link);
}
