/* Whether the state's disk has room for new work. A reserve file is given up when it fills, so that results, cancels
 * and `clean` can still be stored. Store thread only. */
#pragma once

#include <stdbool.h>

/* Also takes the reserve back, once there is room for it. */
bool room_check(void);
void room_release_reserve(void);
