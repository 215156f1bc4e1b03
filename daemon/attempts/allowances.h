/* The daemon's side of runner/protocol/allowance.h. Store thread only. */
#pragma once

#include <stdint.h>

/* Sets what the user's running jobs may keep, and returns their slot. */
int64_t allowances_set(int64_t user, int64_t allowed);
/* So much of what they have kept counts as stored from now on. */
void allowances_note_stored(int64_t slot, int64_t bytes);
