/* The tables and functions in the database's schema `jobd`, and their version. Any thread. */
#pragma once

#include "daemon/cluster/database.h"

/* It rises with any change to sql/, or to the states that model/job_life.h allows, after a release. */
enum { CLUSTER_SCHEMA_VERSION = 2 };

/* Makes or migrates them, in one transaction. Several agents may do that at once. */
bool schema_ensure(database *self, problem *why);

/* Ends the program if this version is newer than its own. */
void schema_refuse_newer(int64_t version);
