/* A consistent copy of the live database, made in steps between transactions. It gets its name only when it is whole.
 */
#pragma once

#include "proto/base/problem.h"

typedef struct backup backup;

/* Not on the store thread, since it touches the destination's disk. NULL on an error. */
backup *backup_create(const char *path, problem *why);

/* Store thread, outside a transaction. */
void backup_step(backup *self);
bool backup_has_more(const backup *self);

/* Not on the store thread, and only once there is no more to copy. Frees the backup. */
bool backup_finish(backup *self, problem *why);
