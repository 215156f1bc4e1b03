/* Facts about the database itself. Store thread only. */
#pragma once

#include "proto/base/buffer.h"

#include <stdint.h>

/* Appends a random text that this state has had since it was made. */
void store_db_info_identity(buffer *out);

/* Of the database, and the output of ended jobs. */
int64_t store_db_info_size(void);

/* Changes something, so that the commit shows whether the disk takes it. */
void store_db_info_try_writing(void);

/* The wall clock less the time since boot, as last saved; UNSET if that was in another boot. */
int64_t store_clock_offset(void);
void store_clock_offset_save(int64_t offset);
