/* The database's file and its write-ahead log: that they are still in place, and the disk space that they take.
 * Store thread only, once that runs. Unless said otherwise, for between transactions.
 *
 * The file is lengthened before a commit, so a checkpoint never lacks space. The log keeps a usual length, so after a
 * checkpoint a small transaction always fits. Together these leave `clean` a way out of any full disk. */
#pragma once

#include "proto/base/problem.h"

#include <stdint.h>

/* Once the connection is open, and again whenever that is opened anew. */
void database_files_init(void);

/* Also inside a transaction. False once either file is not the one that the next daemon would open. */
bool database_files_check(problem *why);

/* Before a commit: lengthens the file to what it will need. False if the disk cannot give that and `margin` more. */
bool database_files_grow(int64_t margin);

/* Gives the log its usual length, as far as there is space. */
void database_files_lengthen_log(void);

/* Moves the log into the file, once it is long. */
void database_files_checkpoint_if_due(void);

/* Moves the log into the file now, and gives the disk what the two no longer need. */
void database_files_shrink(void);

/* Inside a transaction. The second moves up to `count` pages from the end of the file into free ones. That goes
 * through the log, so it must be done in steps. */
bool database_files_have_free_pages(void);
void database_files_drop_free_pages(size_t count);

/* A database from before version 3 keeps its free pages until it is rewritten. This does so, once much of it is free
 * and the rest fits on the disk. */
void database_files_enable_shrinking(void);
