/* The tasks that wait for a worker, in the order in which they start. A task is one integer, so a million take 8 MB.
 * Not locked: All zero is an empty queue; task_queue_clear frees it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint64_t task;

/* Higher priorities (-127 to 127) go first. Within one, the highest lead does. Tasks of LEAD_NEWEST go by falling id,
 * and the others by rising id. An id has at most 53 bits; with more than 36, a higher lead counts as LEAD_NEWEST. */
enum { LEAD_NONE, LEAD_NEWEST, LEAD_FIRST, LARGEST_LEAD = (1 << 18) - 1 };
task task_make(int64_t id, int priority, int64_t lead);
/* The task as it would be if `first` had not moved it. */
task task_without_first(task self);
int64_t task_id(task self);
int task_priority(task self);

/* It comes after every task. */
#define NO_TASK UINT64_MAX
/* No task of this one's priority comes before the result. */
task task_first_of_priority(task self);
/* The order in which a full queue drops tasks: the lowest priority, then the oldest. */
bool task_is_dropped_before(task self, task other);

typedef struct {
    struct task_page **pages;
    size_t page_count;
    size_t size;
} task_queue;

void task_queue_add(task_queue *self, task added);
bool task_queue_remove(task_queue *self, task removed);
bool task_queue_contains(const task_queue *self, task wanted);
size_t task_queue_count_before(const task_queue *self, task bound);
/* Adds tasks of `from`, and keeps only the first `most`. Returns the task before which more are of use, or NO_TASK. */
task task_queue_keep_first(task_queue *self, size_t most, const task_queue *from);

/* Copies up to `limit` tasks from the head, and returns how many. */
size_t task_queue_peek(const task_queue *self, task *out, size_t limit);

/* These two need a queue that is not empty. */
task task_queue_take(task_queue *self);
task task_queue_oldest_of_lowest_priority(const task_queue *self);

void task_queue_clear(task_queue *self);
