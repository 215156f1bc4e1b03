#include "daemon/wiring.h"

#include "conf/calendar/schedule_rule.h"
#include "daemon/attempts/claim_ahead.h"
#include "daemon/attempts/gpu_list.h"
#include "daemon/attempts/hook_queue.h"
#include "daemon/attempts/termination_hook.h"
#include "daemon/attempts/worker.h"
#include "daemon/jobs/backlog.h"
#include "daemon/jobs/batch_notices.h"
#include "daemon/jobs/clock_steps.h"
#include "daemon/jobs/delays.h"
#include "daemon/jobs/dependencies.h"
#include "daemon/jobs/drain.h"
#include "daemon/jobs/event_feed.h"
#include "daemon/jobs/fail_fast.h"
#include "daemon/jobs/nesting.h"
#include "daemon/jobs/notice_delivery.h"
#include "daemon/jobs/notices.h"
#include "daemon/jobs/pool_metrics.h"
#include "daemon/jobs/quota.h"
#include "daemon/jobs/waits.h"
#include "daemon/pools/pools.h"
#include "daemon/schedule/cron/crontab_jobs.h"
#include "daemon/schedule/cron/crontab_scan.h"
#include "daemon/schedule/cron/line_matching.h"
#include "daemon/schedule/cron/mail.h"
#include "daemon/schedule/cron/own_table.h"
#include "daemon/schedule/firing.h"
#include "daemon/schedule/ticker.h"
#include "daemon/server/cluster_jobs.h"

/* The last three change other jobs, so the rest hear of a job before they hear of what follows from it. */
static job_observer *const JOB_OBSERVERS[] = {
    quota_observe,        retention_observe,     delays_observe,    backlog_observe,
    event_feed_observe,   pool_metrics_observe,  mail_observe,      firing_observe,
    notices_observe,      batch_notices_observe, watches_observe,   nesting_observe,
    dependencies_observe, waits_observe,         fail_fast_observe, NULL,
};

static order_adjuster *const ORDER_ADJUSTERS[] = {crontab_job_adjust_order, cluster_jobs_adjust_order,
                                                  notice_delivery_adjust_order, own_table_adjust_order, NULL};

void wiring_connect_layers(void) {
    lifecycle_init(JOB_OBSERVERS);
    attempt_records_init(ORDER_ADJUSTERS);
    pool_set_worker_callbacks(&WORKER_CALLBACKS);
    resources_init(gpu_list_ask);
    hook_queue_init(drain_look_again);
    clock_steps_init(ticker_follow_clock);
    retention_set_observer(batch_notices_note_removal);
    scan_init(crontab_scan);
    sources_set_matcher(line_matching_run);
    pools_reserve(CRON_POOL, "crontabs");
    pools_reserve(WIDE_POOL, "batches with a high -j");

    /* These observe the pools. */
    claim_ahead_init();
    termination_hook_init();
    backlog_init();
    nesting_init();
    pool_metrics_init();
    drain_init();
}
