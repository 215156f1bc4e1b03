/* Finding jobs by what no index has. A scan looks at every job, the newest first, a part at a time. Store thread only.
 */
#pragma once

#include "daemon/store/job_search.h"

/* UNSET and NULL match anything. All is borrowed. */
typedef struct {
    job_filter indexed;
    const id_set *ids;
    const char *schedule;
    const char *user; /* a name or a uid */
    const char *text; /* part of the name or command, in any letter case */
    int64_t since;    /* these two are for the submission */
    int64_t until;
    int64_t latest_end;
} scan_filter;

/* `below` is set to begin with, and the rest is zero. */
typedef struct {
    int64_t below; /* it goes on below this id; 0 at the end */
    int64_t count;
    id_range *ranges; /* what it has found, falling; the holder frees them */
    size_t range_count;
} job_scan;

/* Looks at some hundreds of jobs. */
void store_scan_more(job_scan *self, const scan_filter *filter);
