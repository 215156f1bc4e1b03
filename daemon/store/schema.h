/* The database's tables. Entry N of the list takes a database from version N to N + 1. A released entry never changes.
 */
#pragma once

enum { SCHEMA_VERSION = 3, SCHEMA_APPLICATION_ID = 0x6a6f6264 /* "jobd" */ };

extern const char *const SCHEMA_MIGRATIONS[SCHEMA_VERSION];
