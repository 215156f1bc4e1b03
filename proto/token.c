#include "proto/token.h"

#include "proto/base/clock.h"

#include <err.h>
#include <inttypes.h>
#include <sys/random.h>

json_t *token_create(void) {
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) < 0)
        err(1, "cannot get random bytes");
    /* The time comes first, so that tokens land at the end of the daemon's index. */
    return json_sprintf("%011" PRIx64 "%016" PRIx64, (uint64_t)clock_wall_ms(), random);
}
