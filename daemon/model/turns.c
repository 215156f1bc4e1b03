#include "daemon/model/turns.h"

#include "proto/base/memory.h"

#include <sys/param.h>

static size_t priority_index(task of) {
    return (size_t)(PRIORITY_COUNT / 2 - task_priority(of));
}

user_queue *turns_queue_of(const lane *of) {
    return CONTAINER_OF(of->queue, user_queue, lanes);
}

lane *turns_add(user_queue *self, task added, const buffer *demand) {
    self->by_priority[priority_index(added)]++;
    return lanes_add(&self->lanes, added, demand);
}

void turns_remove(user_queue *self, lane *from, task removed) {
    self->by_priority[priority_index(removed)] -= lanes_remove(&self->lanes, from, removed);
}

bool turns_is_older(const lane *of, task own, const lane *of_other, task other) {
    return turns_queue_of(of)->id == turns_queue_of(of_other)->id ? own < other
                                                                  : task_without_first(own) < task_without_first(other);
}

turn_rank turns_rank(const lane *of, task ranked, const ledger *book, int64_t running) {
    const user_queue *queue = turns_queue_of(of);
    turn_rank rank = {ranked, queue, true, (double)queue->running / (double)MAX(running, 1)};
    double largest_part = 0;
    for (size_t index = 1; index < queue->lanes.width; index++) {
        double total = (double)MAX(book->totals[index], 1);
        if ((double)of->node.own.least[index] / total > largest_part) {
            largest_part = (double)of->node.own.least[index] / total;
            rank.share = (double)queue->share->held[index] / total;
        }
    }
    return rank;
}

bool turns_goes_before(const turn_rank *self, const turn_rank *other) {
    if (self->queue == other->queue || task_priority(self->task) != task_priority(other->task))
        return self->task < other->task;
    bool is_older = task_without_first(self->task) < task_without_first(other->task);
    if (!self->takes_turns || !other->takes_turns)
        return is_older;
    if (self->share != other->share)
        return self->share < other->share;
    return self->queue->last_start != other->queue->last_start ? self->queue->last_start < other->queue->last_start
                                                               : is_older;
}

bool turns_opens_round(const user_queue *self, const user_queue *other) {
    turn_rank own = {lanes_first(&self->lanes, NULL)->node.head, self, true, (double)self->running};
    turn_rank others = {lanes_first(&other->lanes, NULL)->node.head, other, true, (double)other->running};
    own.task = task_make(task_id(own.task), 0, false);
    others.task = task_make(task_id(others.task), 0, false);
    return turns_goes_before(&own, &others);
}

static size_t count_higher(const user_queue *self, task than) {
    size_t count = 0;
    for (size_t index = 0; index < priority_index(than); index++)
        count += self->by_priority[index];
    return count;
}

size_t turns_count_ahead(const user_queue_list *queues, bool takes_turns, const lane *of, task queued) {
    const user_queue *own = turns_queue_of(of);
    size_t ahead = lanes_count_before(&own->lanes, queued);
    size_t rounds = ahead - count_higher(own, queued);
    const user_queue *other;
    LIST_FOREACH (other, queues, link) {
        if (other == own)
            continue;
        size_t starts = rounds + turns_opens_round(other, own);
        ahead += takes_turns ? count_higher(other, queued) + MIN(other->by_priority[priority_index(queued)], starts)
                             : lanes_count_before(&other->lanes, task_without_first(queued));
    }
    return ahead;
}
