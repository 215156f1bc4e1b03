#include "daemon/model/task_queue.h"

#include "proto/base/memory.h"

#include <string.h>
#include <sys/param.h>

enum { ID_BITS = 53, SHORT_ID_BITS = 36, PRIORITY_SHIFT = 55, PAGE_TASKS = 510 };
#define ID_MASK ((UINT64_C(1) << ID_BITS) - 1)
#define SHORT_ID_MASK ((UINT64_C(1) << SHORT_ID_BITS) - 1)
#define OLDEST_FIRST (UINT64_C(1) << ID_BITS)
#define NOT_MOVED (UINT64_C(1) << (ID_BITS + 1)) /* without it, the lead and a short id fill the bits below */

/* Sorted and never empty. Every task of a page comes before those of the next. */
typedef struct task_page {
    uint32_t count;
    uint32_t capacity; /* it grows, since there may be as many queues as tasks */
    task tasks[];
} task_page;

typedef struct {
    size_t page;
    size_t slot;
} position;

task task_make(int64_t id, int priority, int64_t lead) {
    task rank = (task)(127 - priority) << PRIORITY_SHIFT;
    if (lead >= LEAD_FIRST && (task)id <= SHORT_ID_MASK)
        return rank | (task)(LARGEST_LEAD - lead) << SHORT_ID_BITS | (task)id;
    return rank | NOT_MOVED | (lead ? ID_MASK - (task)id : OLDEST_FIRST | (task)id);
}

int64_t task_id(task self) {
    if (!(self & NOT_MOVED))
        return (int64_t)(self & SHORT_ID_MASK);
    return (int64_t)(self & OLDEST_FIRST ? self & ID_MASK : ID_MASK - (self & ID_MASK));
}

int task_priority(task self) {
    return 127 - (int)(self >> PRIORITY_SHIFT);
}

task task_without_first(task self) {
    return self & NOT_MOVED ? self : task_make(task_id(self), task_priority(self), LEAD_NONE);
}

task task_first_of_priority(task self) {
    return self >> PRIORITY_SHIFT << PRIORITY_SHIFT;
}

bool task_is_dropped_before(task self, task other) {
    return task_priority(self) != task_priority(other) ? self > other : task_id(self) < task_id(other);
}

static task last_of(const task_queue *self) {
    const task_page *page = self->pages[self->page_count - 1];
    return page->tasks[page->count - 1];
}

/* Where the first task at or after `wanted` is; past the last task, the end of the last page. */
static position find(const task_queue *self, task wanted) {
    if (wanted > last_of(self)) /* as for nearly every new task */
        return (position){self->page_count - 1, self->pages[self->page_count - 1]->count};
    position at = {0, 0};
    for (size_t high = self->page_count - 1; at.page < high;) {
        size_t middle = (at.page + high) / 2;
        const task_page *page = self->pages[middle];
        if (page->tasks[page->count - 1] < wanted)
            at.page = middle + 1;
        else
            high = middle;
    }
    const task_page *page = self->pages[at.page];
    for (size_t high = page->count; at.slot < high;) {
        size_t middle = (at.slot + high) / 2;
        if (page->tasks[middle] < wanted)
            at.slot = middle + 1;
        else
            high = middle;
    }
    return at;
}

static task_page *resize_page(task_queue *self, size_t index, uint32_t capacity) {
    self->pages[index] = memory_resize(self->pages[index], 1, sizeof(task_page) + capacity * sizeof(task));
    self->pages[index]->capacity = capacity;
    return self->pages[index];
}

static task_page *insert_page(task_queue *self, size_t index, uint32_t capacity) {
    self->pages = memory_grow(self->pages, self->page_count, sizeof(task_page *));
    memmove(self->pages + index + 1, self->pages + index, (self->page_count++ - index) * sizeof(task_page *));
    self->pages[index] = NULL;
    resize_page(self, index, capacity)->count = 0;
    return self->pages[index];
}

void task_queue_add(task_queue *self, task added) {
    position at = self->size ? find(self, added) : (position){0, 0};
    task_page *page = self->size ? self->pages[at.page] : insert_page(self, 0, 2);
    if (page->count == page->capacity && page->count < PAGE_TASKS)
        page = resize_page(self, at.page, MIN(2 * page->capacity + 2, PAGE_TASKS));
    if (page->count == PAGE_TASKS) {
        /* Appending is the usual case, and leaves full pages behind. */
        uint32_t kept = at.slot == PAGE_TASKS ? PAGE_TASKS : PAGE_TASKS / 2;
        task_page *next = insert_page(self, at.page + 1, PAGE_TASKS);
        next->count = PAGE_TASKS - kept;
        memcpy(next->tasks, page->tasks + kept, next->count * sizeof(task));
        page->count = kept;
        if (at.slot >= kept) {
            page = next;
            at.slot -= kept;
        }
    }
    memmove(page->tasks + at.slot + 1, page->tasks + at.slot, (page->count++ - at.slot) * sizeof(task));
    page->tasks[at.slot] = added;
    self->size++;
}

static task remove_at(task_queue *self, position at) {
    task_page *page = self->pages[at.page];
    task removed = page->tasks[at.slot];
    memmove(page->tasks + at.slot, page->tasks + at.slot + 1, (--page->count - at.slot) * sizeof(task));
    if (!page->count) {
        free(page);
        memmove(self->pages + at.page, self->pages + at.page + 1, (--self->page_count - at.page) * sizeof(task_page *));
    }
    self->size--;
    return removed;
}

static bool locate(const task_queue *self, task wanted, position *at) {
    if (!self->size)
        return false;
    *at = find(self, wanted);
    const task_page *page = self->pages[at->page];
    return at->slot < page->count && page->tasks[at->slot] == wanted;
}

bool task_queue_contains(const task_queue *self, task wanted) {
    return locate(self, wanted, &(position){0});
}

bool task_queue_remove(task_queue *self, task removed) {
    position at;
    bool is_there = locate(self, removed, &at);
    if (is_there)
        remove_at(self, at);
    return is_there;
}

size_t task_queue_count_before(const task_queue *self, task bound) {
    position at = self->size ? find(self, bound) : (position){0, 0};
    while (at.page)
        at.slot += self->pages[--at.page]->count;
    return at.slot;
}

task task_queue_keep_first(task_queue *self, size_t most, const task_queue *from) {
    task bound = self->size < most ? NO_TASK : most ? last_of(self) : 0;
    for (size_t page = 0; page < from->page_count; page++) {
        for (size_t slot = 0; slot < from->pages[page]->count; slot++) {
            if (from->pages[page]->tasks[slot] >= bound)
                return bound;
            task_queue_add(self, from->pages[page]->tasks[slot]);
            if (self->size > most)
                task_queue_remove(self, bound);
            bound = self->size < most ? NO_TASK : last_of(self);
        }
    }
    return bound;
}

size_t task_queue_peek(const task_queue *self, task *out, size_t limit) {
    size_t count = 0;
    for (size_t page = 0; page < self->page_count && count < limit; page++)
        for (size_t slot = 0; slot < self->pages[page]->count && count < limit; slot++)
            out[count++] = self->pages[page]->tasks[slot];
    return count;
}

task task_queue_take(task_queue *self) {
    return remove_at(self, (position){0, 0});
}

task task_queue_oldest_of_lowest_priority(const task_queue *self) {
    task last = last_of(self);
    if (!(last & OLDEST_FIRST))
        return last;
    position at = find(self, last & ~ID_MASK);
    return self->pages[at.page]->tasks[at.slot];
}

void task_queue_clear(task_queue *self) {
    for (size_t page = 0; page < self->page_count; page++)
        free(self->pages[page]);
    free(self->pages);
    *self = (task_queue){0};
}
