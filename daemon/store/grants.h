/* What each attempt was granted, as a text of needs.h. Only for reports: the ledger is rebuilt from the runners. An
 * attempt that was granted nothing has no row. Store thread only. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

/* It writes nothing if the text is empty, or there already. */
void store_grant_save(int64_t job, int64_t attempt, const buffer *text);
/* Appends the text, if there is one. */
void store_grant_load(int64_t job, int64_t attempt, buffer *text);
/* Removes those of this attempt and later ones. */
void store_grants_remove(int64_t job, int64_t first_attempt);
