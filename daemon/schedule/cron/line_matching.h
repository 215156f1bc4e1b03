/* Finds the stored schedule of each crontab line, so that an edit keeps its name, its pause and its results. Store
 * thread only. */
#pragma once

#include "daemon/schedule/sources.h"

schedule_matcher line_matching_run;
