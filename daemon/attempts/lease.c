#include "daemon/attempts/lease.h"

#include "proto/base/clock.h"

#include <stdatomic.h>

static atomic_int_fast64_t ends_at;

void lease_set_end(int64_t ends_at_ms) {
    ends_at = ends_at_ms;
}

bool lease_holds(void) {
    return clock_since_boot_ms() < ends_at;
}
