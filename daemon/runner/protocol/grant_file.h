/* What the attempts in a runner's journal were granted. A grant does not fit a record, so it lies in a file beside the
 * journal, which has a place for each slot and exists only if needed. Like the journal, it is never synced. */
#pragma once

#include "daemon/runner/protocol/journal.h"
#include "proto/base/buffer.h"

#define GRANT_FILE_SUFFIX ".grants"

/* False with errno set. */
bool grant_file_write(const char *path, size_t slot, const journal_record *of, const char *granted);
/* Appends the text. False if it is missing or damaged. */
bool grant_file_read(const char *path, size_t slot, const journal_record *of, buffer *granted);
