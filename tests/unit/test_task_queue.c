#include "daemon/model/task_queue.h"
#include "tests/unit/suites.h"

enum { IDS = 3000 };

typedef struct {
    bool is_queued;
    int priority;
    bool newest_first;
} entry;

static bool starts_before(const entry *entries, int a, int b) {
    if (entries[a].priority != entries[b].priority)
        return entries[a].priority > entries[b].priority;
    if (entries[a].newest_first != entries[b].newest_first)
        return entries[a].newest_first;
    return entries[a].newest_first ? a > b : a < b;
}

static int first_of(const entry *entries) {
    int first = -1;
    for (int id = 0; id < IDS; id++)
        if (entries[id].is_queued && (first < 0 || starts_before(entries, id, first)))
            first = id;
    return first;
}

START_TEST(the_queue_agrees_with_a_plain_search) {
    static entry entries[IDS];
    unsigned seed = (unsigned)_i;
    task_queue queue = {0};
    size_t size = 0;
    for (int step = 0; step < 12000; step++) {
        int id = draw(&seed, IDS);
        entry *chosen = &entries[id];
        if (draw(&seed, 10) < (step < 8000 ? 1 : 7) && size) {
            id = first_of(entries);
            ck_assert_int_eq(task_id(task_queue_take(&queue)), id);
            entries[id].is_queued = false;
            size--;
        } else if (chosen->is_queued || draw(&seed, 8) == 0) {
            ck_assert(task_queue_remove(&queue, task_make(id, chosen->priority, chosen->newest_first)) ==
                      chosen->is_queued);
            size -= chosen->is_queued;
            chosen->is_queued = false;
        } else {
            *chosen = (entry){true, (draw(&seed, 3) - 1) * 100, draw(&seed, 4) == 0};
            task_queue_add(&queue, task_make(id, chosen->priority, chosen->newest_first));
            size++;
        }
        ck_assert_uint_eq(queue.size, size);
    }
    task_queue_clear(&queue);
}
END_TEST

START_TEST(the_victim_is_the_oldest_of_the_lowest_priority) {
    task_queue queue = {0};
    for (int id = 1; id <= 2000; id++)
        task_queue_add(&queue, task_make(id, id % 2 || id < 700 ? 5 : -5, false));
    ck_assert_int_eq(task_id(task_queue_oldest_of_lowest_priority(&queue)), 700);
    task head[2];
    ck_assert_uint_eq(task_queue_peek(&queue, head, 2), 2);
    ck_assert_int_eq(task_id(head[1]), 2);
    task_queue_clear(&queue);
}
END_TEST

void add_task_queue_tests(TCase *tests) {
    tcase_add_loop_test(tests, the_queue_agrees_with_a_plain_search, 0, 3);
    tcase_add_test(tests, the_victim_is_the_oldest_of_the_lowest_priority);
}
