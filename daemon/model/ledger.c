#include "daemon/model/ledger.h"

#include "proto/base/memory.h"

#include <stdio.h>
#include <sys/param.h>

#define NO_DEVICE SIZE_MAX

/* Use is counted twice: as it is, and as ledger_suppose has it. */
typedef enum { REAL, SUPPOSED, VIEW_COUNT } view;

typedef struct {
    char name[LONGEST_DEVICE_NAME + 1];
    bool is_present;
    size_t rank; /* its place in the machine's list */
    int64_t used[VIEW_COUNT];
} device;

typedef struct resource {
    char name[LONGEST_RESOURCE_NAME + 1];
    bool is_present;
    bool has_devices;
    int64_t used[VIEW_COUNT];
    device *devices;
    size_t device_count;
} resource;

typedef struct holding {
    size_t resource;
    size_t device;
    int64_t amount;
} holding;

static size_t find(const ledger *self, const char *name) {
    for (size_t index = 1; index < self->count; index++)
        if (strcmp(self->resources[index]->name, name) == 0)
            return index;
    return UNKNOWN_RESOURCE;
}

/* Once the indexes have run out, a name that is gone, and that nothing holds, gives up its own. */
static size_t find_or_add(ledger *self, const char *name) {
    size_t index = find(self, name);
    if (index != UNKNOWN_RESOURCE)
        return index;
    index = MAX(self->count, 1);
    if (index < RESOURCE_INDEXES) {
        self->resources[index] = memory_zeroed(sizeof(resource));
        self->count = index + 1;
    } else {
        while (--index && (self->resources[index]->is_present || self->resources[index]->used[REAL])) {
        }
    }
    if (index != UNKNOWN_RESOURCE)
        snprintf(self->resources[index]->name, sizeof self->resources[index]->name, "%s", name);
    return index;
}

static size_t find_or_add_device(resource *self, const char *name) {
    for (size_t index = 0; index < self->device_count; index++)
        if (strcmp(self->devices[index].name, name) == 0)
            return index;
    self->devices = memory_grow(self->devices, self->device_count, sizeof(device));
    device *added = memset(&self->devices[self->device_count], 0, sizeof(device));
    snprintf(added->name, sizeof added->name, "%s", name);
    return self->device_count++;
}

/* Whole devices, and beside them a part of one more. */
static int64_t available_of(const ledger *self, size_t index, view which) {
    const resource *of = self->resources[index];
    if (!of->has_devices)
        return MAX(0, self->totals[index] - of->used[which]);
    int64_t whole = 0;
    int64_t largest_part = 0;
    int64_t on_devices = 0;
    for (size_t i = 0; i < of->device_count; i++) {
        const device *each = &of->devices[i];
        on_devices += each->used[which];
        if (each->is_present && !each->used[which])
            whole += WHOLE;
        else if (each->is_present)
            largest_part = MAX(largest_part, WHOLE - each->used[which]);
    }
    return on_devices == of->used[which] ? whole + largest_part : 0;
}

void ledger_configure(ledger *self, const char *machine) {
    for (size_t index = 1; index < self->count; index++) {
        resource *each = self->resources[index];
        each->is_present = each->has_devices = false;
        self->totals[index] = self->available[index] = 0;
        for (size_t i = 0; i < each->device_count; i++)
            each->devices[i].is_present = false;
    }
    NEEDS_EACH (given, machine) {
        size_t index = find_or_add(self, given.name);
        if (index == UNKNOWN_RESOURCE)
            continue;
        resource *each = self->resources[index];
        each->is_present = true;
        each->has_devices = given.devices != NULL;
        size_t rank = 0;
        NEEDS_EACH_DEVICE (listed, given) {
            size_t place = find_or_add_device(each, listed.name);
            each->devices[place].is_present = true;
            each->devices[place].rank = rank++;
        }
        self->totals[index] = given.amount;
        self->available[index] = available_of(self, index, REAL);
    }
    self->changes++;
}

void ledger_free(ledger *self) {
    for (size_t index = 1; index < self->count; index++) {
        free(self->resources[index]->devices);
        free(self->resources[index]);
    }
}

size_t ledger_index(const ledger *self, const char *name) {
    size_t index = find(self, name);
    return index && self->resources[index]->is_present ? index : UNKNOWN_RESOURCE;
}

const char *ledger_name(const ledger *self, size_t index) {
    return self->resources[index]->name;
}

int64_t ledger_used(const ledger *self, size_t index) {
    return index == UNKNOWN_RESOURCE ? 0 : self->resources[index]->used[REAL];
}

resource_set ledger_amounts(const ledger *self, const char *needs, int64_t *amounts, size_t count) {
    resource_set wanted = 0;
    memset(amounts, 0, count * sizeof *amounts);
    NEEDS_EACH (each, needs) {
        size_t index = ledger_index(self, each.name);
        amounts[index] = MAX(amounts[index], each.amount);
        wanted |= each.amount ? RESOURCE_BIT(index) : 0;
    }
    return wanted;
}

static void count_holding(ledger *self, const ledger_entry *entry, const holding *held, view which, int sign) {
    resource *of = self->resources[held->resource];
    of->used[which] += sign * held->amount;
    if (held->device != NO_DEVICE)
        of->devices[held->device].used[which] += sign * held->amount;
    if (which == REAL && entry->tally)
        entry->tally[held->resource] += sign * held->amount;
    if (which == REAL)
        self->available[held->resource] = available_of(self, held->resource, REAL);
}

static void count_entry(ledger *self, const ledger_entry *entry, view which, int sign) {
    size_t lent = entry->lends_cpus ? find(self, CPUS) : UNKNOWN_RESOURCE;
    for (size_t i = 0; i < entry->holding_count; i++)
        if (entry->holdings[i].resource != lent)
            count_holding(self, entry, &entry->holdings[i], which, sign);
}

static void hold(ledger *self, ledger_entry *entry, holding added) {
    if (!added.amount || added.resource == UNKNOWN_RESOURCE)
        return;
    if (!entry->holding_count)
        LIST_INSERT_HEAD(&self->entries, entry, link);
    entry->holdings = memory_grow(entry->holdings, entry->holding_count, sizeof added);
    entry->holdings[entry->holding_count++] = added;
    count_holding(self, entry, &added, REAL, 1);
}

/* The fullest, so that parts leave the other devices whole. */
static bool is_better(const device *self, const device *other) {
    return self->used[REAL] != other->used[REAL] ? self->used[REAL] > other->used[REAL] : self->rank < other->rank;
}

static size_t pick_device(const resource *self, int64_t part) {
    size_t best = NO_DEVICE;
    for (size_t index = 0; index < self->device_count; index++) {
        const device *each = &self->devices[index];
        if (each->is_present && each->used[REAL] + part <= WHOLE &&
            (best == NO_DEVICE || is_better(each, &self->devices[best])))
            best = index;
    }
    return best;
}

void ledger_take(ledger *self, const char *needs, ledger_entry *entry) {
    NEEDS_EACH (each, needs) {
        size_t index = ledger_index(self, each.name);
        const resource *of = self->resources[index];
        needs_add(&entry->text, each.name, each.amount);
        if (!of || !of->has_devices) {
            hold(self, entry, (holding){index, NO_DEVICE, each.amount});
            continue;
        }
        if (!each.amount)
            needs_add_device(&entry->text, "");
        for (int64_t left = each.amount; left > 0; left -= WHOLE) {
            size_t picked = pick_device(of, MIN(left, WHOLE));
            needs_add_device(&entry->text, of->devices[picked].name);
            hold(self, entry, (holding){index, picked, MIN(left, WHOLE)});
        }
    }
}

void ledger_restore(ledger *self, const char *granted, ledger_entry *entry) {
    NEEDS_EACH (each, granted) {
        size_t index = find_or_add(self, each.name);
        int64_t left = each.amount;
        NEEDS_EACH_DEVICE (listed, each) {
            size_t place = index ? find_or_add_device(self->resources[index], listed.name) : NO_DEVICE;
            hold(self, entry, (holding){index, place, MIN(left, WHOLE)});
            left -= MIN(left, WHOLE);
        }
        hold(self, entry, (holding){index, NO_DEVICE, left});
    }
    if (granted)
        buffer_add_text(&entry->text, granted);
}

void ledger_release(ledger *self, ledger_entry *entry) {
    if (!entry->holding_count)
        return;
    count_entry(self, entry, REAL, -1);
    LIST_REMOVE(entry, link);
    free(entry->holdings);
    entry->holdings = NULL;
    entry->holding_count = 0;
    self->changes++;
}

void ledger_lend_cpus(ledger *self, ledger_entry *entry, bool lends) {
    count_entry(self, entry, REAL, -1);
    entry->lends_cpus = lends;
    count_entry(self, entry, REAL, 1);
    self->changes++;
}

void ledger_suppose(ledger *self, ledger_filter *counts, void *context, int64_t available[RESOURCE_INDEXES]) {
    for (size_t index = 1; index < self->count; index++) {
        resource *each = self->resources[index];
        each->used[SUPPOSED] = 0;
        for (size_t i = 0; i < each->device_count; i++)
            each->devices[i].used[SUPPOSED] = 0;
    }
    const ledger_entry *entry;
    LIST_FOREACH (entry, &self->entries, link)
        if (counts(entry, context))
            count_entry(self, entry, SUPPOSED, 1);
    available[UNKNOWN_RESOURCE] = 0;
    for (size_t index = 1; index < self->count; index++)
        available[index] = available_of(self, index, SUPPOSED);
}
