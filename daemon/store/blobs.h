/* Environments and inputs: each distinct one is stored once, and counted. Store thread only. UNSET stands for none. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

/* The blob's id. The caller then counts its uses, even if there are none. It is charged to the payer, who may be UNSET,
 * and shared with no other. */
int64_t store_blob_intern(const buffer *data, int64_t payer);

/* A blob with no use left is removed. */
void store_blob_count_uses(int64_t id, int64_t change);

void store_blob_load(int64_t id, buffer *out);
