/* Times as people type them, in their own zone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* RFC 3339, or a day (2027-03-28, today, tomorrow, yesterday), a time of day (HH:MM, HH:MM:SS, 9am), or both. A time of
 * day alone is the next after `now`, or with `looks_back` the last before it. False for other text. */
bool local_time_parse(const char *text, int64_t now, bool looks_back, int64_t *time);
