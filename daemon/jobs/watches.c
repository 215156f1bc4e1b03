#include "daemon/jobs/watches.h"

#include "proto/base/id_tree.h"

typedef struct {
    int64_t job;
    LIST_HEAD(, job_watch) watches;
} watched_job;

static void *watched_jobs;

void watches_start(job_watch *watch, int64_t job, store_op *op) {
    watches_stop(watch);
    watched_job *entry = id_tree_find(&watched_jobs, job);
    if (!entry) {
        entry = memory_zeroed(sizeof *entry);
        entry->job = job;
        id_tree_add(&watched_jobs, entry);
    }
    watch->op = op;
    watch->job = job;
    LIST_INSERT_HEAD(&entry->watches, watch, link);
}

void watches_stop(job_watch *watch) {
    if (!watch->job)
        return;
    watched_job *entry = id_tree_find(&watched_jobs, watch->job);
    LIST_REMOVE(watch, link);
    if (LIST_EMPTY(&entry->watches)) {
        id_tree_remove(&watched_jobs, entry->job);
        free(entry);
    }
    watch->job = 0;
}

void watches_wake(int64_t job) {
    watched_job *entry = id_tree_find(&watched_jobs, job);
    for (job_watch *watch = entry ? LIST_FIRST(&entry->watches) : NULL; watch; watch = LIST_NEXT(watch, link))
        store_wake(watch->op);
}

bool watches_exist(int64_t job) {
    return id_tree_find(&watched_jobs, job) != NULL;
}

void watches_observe(const job_change *change) {
    if (job_change_moves(change))
        watches_wake(change->after->id);
}
