#include "daemon/attempts/allowances.h"

#include "daemon/os/log.h"
#include "daemon/os/site.h"
#include "daemon/runner/protocol/allowance.h"
#include "proto/base/id_tree.h"

typedef struct {
    int64_t user;
    int64_t slot;
} user_slot;

static allowance *table;
static void *slots;
static int64_t slots_given;

int64_t allowances_set(int64_t user, int64_t allowed) {
    if (!table && !(table = allowance_map(RUNNER_ALLOWANCE_FD)))
        log_fatal("cannot map the memory that counts users' output: %m");
    user_slot *found = id_tree_find(&slots, user);
    if (!found) {
        found = memory_zeroed(sizeof *found);
        *found = (user_slot){user, 1 + slots_given++ % (ALLOWANCE_SLOTS - 1)};
        id_tree_add(&slots, found);
    }
    table[found->slot].allowed = allowed;
    return found->slot;
}

void allowances_note_stored(int64_t slot, int64_t bytes) {
    table[slot].taken -= bytes;
}
