/* Which files the daemon reads as crontabs, by Debian's rules. Pure functions; each returns NULL, or why not. */
#pragma once

#include "proto/base/text.h"

#include <stdbool.h>
#include <sys/stat.h>

#define CRONTAB_NAME_LETTERS LETTERS_AND_DIGITS "_-"

/* For a name in a folder of system tables. */
const char *crontab_file_name_fault(const char *name);

/* `link` is from lstat. Beside root, `owner` may own it. */
const char *crontab_file_fault(const struct stat *link, const struct stat *file, uid_t owner, bool is_in_spool);
