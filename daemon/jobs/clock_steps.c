#include "daemon/jobs/clock_steps.h"

#include "daemon/jobs/delays.h"
#include "daemon/store/db_info.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/units.h"

#include <stdlib.h>

enum { LEAST_STEP_MS = 2000 };

static void (*tell_schedules)(int64_t step);
static int64_t known_offset = UNSET;

static bool differs(int64_t offset, int64_t before) {
    return before == UNSET || llabs(offset - before) >= LEAST_STEP_MS;
}

static store_status look_for_step(store_op *op) {
    (void)op;
    int64_t before = known_offset == UNSET ? store_clock_offset() : known_offset;
    int64_t offset = clock_wall_ms() - clock_since_boot_ms();
    if (differs(offset, before)) /* the thread may have been held up between the two readings */
        offset = clock_wall_ms() - clock_since_boot_ms();
    if (differs(offset, before)) {
        int64_t step = offset - value_or(before, offset);
        delays_follow_clock(step);
        if (known_offset != UNSET)
            tell_schedules(step);
        store_clock_offset_save(offset);
    }
    store_assign(&known_offset, offset);
    return STORE_PARKED;
}

void clock_steps_init(void (*on_step)(int64_t step)) {
    static store_op op = {.run = look_for_step};
    tell_schedules = on_step;
    store_begin_each_transaction_with(&op);
}
