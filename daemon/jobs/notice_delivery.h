/* Turns a notice into the program that sends it, anew for each attempt. So a notifier's target is never stored. Store
 * thread only. */
#pragma once

#include "daemon/jobs/attempt_records.h"

order_adjuster notice_delivery_adjust_order;

/* Sets those of the variables that tell curl of proxies and certificates. With `from` NULL, the daemon's. */
void notice_delivery_copy_for_curl(buffer *environment, const buffer *from);

/* Fills in `argv` and `leftovers`. `sender` may be NULL. All addresses must be plain. */
void notice_delivery_describe_sendmail(job_spec *spec, const char *full_name, const char *sender,
                                       const char *addresses);
