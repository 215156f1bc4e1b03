/* The tasks that wait for a worker, in the order in which they start. A task is one integer, so a million take 8 MB.
 * Not locked: the executor calls it under its own mutex. All zero is an empty queue; task_queue_clear frees it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint64_t task;

/* Higher priorities (-127 to 127) go first. Within one, `newest_first` tasks lead, by falling id; the others follow by
 * rising id. An id has at most 53 bits. */
task task_make(int64_t id, int priority, bool newest_first);
int64_t task_id(task self);

typedef struct {
    struct task_page **pages;
    size_t page_count;
    size_t size;
} task_queue;

void task_queue_add(task_queue *self, task added);
bool task_queue_remove(task_queue *self, task removed);

/* Copies up to `limit` tasks from the head, and returns how many. */
size_t task_queue_peek(const task_queue *self, task *out, size_t limit);

/* These two need a queue that is not empty. */
task task_queue_take(task_queue *self);
task task_queue_oldest_of_lowest_priority(const task_queue *self);

void task_queue_clear(task_queue *self);
