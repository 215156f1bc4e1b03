/* What the machine has, and which running jobs hold it. Amounts and texts are those of proto/needs.h.
 * Not locked. All zero is an empty ledger; ledger_free ends it. */
#pragma once

#include "proto/needs.h"

#include <sys/queue.h>

/* A resource's index stays the same while anything holds it. All names that the machine lacks share the first. */
enum { UNKNOWN_RESOURCE = 0, RESOURCE_INDEXES = 64 };
typedef uint64_t resource_set;
#define RESOURCE_BIT(index) (UINT64_C(1) << (index))

/* What one job holds. Part of the caller's struct, and all zero to begin with. */
typedef struct ledger_entry {
    buffer text; /* with its devices; it outlasts ledger_release, for the caller to free */
    struct holding *holdings;
    size_t holding_count;
    int64_t *tally; /* optional: its owner's sums by resource, which follow what it holds */
    bool lends_cpus;
    LIST_ENTRY(ledger_entry) link;
} ledger_entry;

typedef struct {
    size_t count;
    int64_t totals[RESOURCE_INDEXES];
    int64_t available[RESOURCE_INDEXES]; /* the most that one job could get now */
    uint64_t changes;                    /* it rises whenever more may have become available */
    LIST_HEAD(, ledger_entry) entries;   /* those that hold something */
    struct resource *resources[RESOURCE_INDEXES];
} ledger;

/* Sets what the machine has. What jobs hold stays counted, also of a resource or device that is gone. */
void ledger_configure(ledger *self, const char *machine);
void ledger_free(ledger *self);

size_t ledger_index(const ledger *self, const char *name);
const char *ledger_name(const ledger *self, size_t index);
int64_t ledger_used(const ledger *self, size_t index);

/* Fills in `count` amounts, by index. Returns the set of those above zero. */
resource_set ledger_amounts(const ledger *self, const char *needs, int64_t *amounts, size_t count);

/* For needs that are available. It picks the devices. */
void ledger_take(ledger *self, const char *needs, ledger_entry *entry);

/* For what a job holds already, whether it fits or not. One whose devices are not known blocks them all. */
void ledger_restore(ledger *self, const char *granted, ledger_entry *entry);

/* Does nothing the second time. */
void ledger_release(ledger *self, ledger_entry *entry);

/* Others may use the entry's cpus meanwhile. Taking them back does not wait, and so may overdraw them. */
void ledger_lend_cpus(ledger *self, ledger_entry *entry, bool lends);

/* What would be available if only some entries held anything. */
typedef bool ledger_filter(const ledger_entry *entry, void *context);
void ledger_suppose(ledger *self, ledger_filter *counts, void *context, int64_t available[RESOURCE_INDEXES]);

static inline bool amounts_fit(const int64_t *amounts, const int64_t *limits, size_t count) {
    while (count && amounts[count - 1] <= limits[count - 1])
        count--;
    return !count;
}
