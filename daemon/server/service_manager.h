/* What the daemon tells a service manager: that it is ready, its counts, and that it makes progress. Without a manager
 * none of this does anything. Main thread. */
#pragma once

/* Before store_start. */
void service_manager_init(void);
void service_manager_report_ready(void);
void service_manager_report_stopping(void);
