#include "daemon/server/metrics.h"

#include "daemon/jobs/lineup.h"
#include "daemon/jobs/notices.h"
#include "daemon/jobs/pool_metrics.h"
#include "daemon/jobs/resource_report.h"
#include "daemon/os/containment.h"
#include "daemon/os/site.h"
#include "daemon/pools/notice_pool.h"
#include "daemon/pools/pool_stats.h"
#include "daemon/pools/pools.h"
#include "daemon/store/db_info.h"
#include "daemon/store/schedule_rows.h"
#include "daemon/store/store.h"
#include "proto/base/clock.h"
#include "proto/base/text.h"
#include "proto/version.h"

json_t *metrics_without_store(void) {
    problem never;
    json_t *metrics = pool_stats_report(NULL, false, &never);
    json_object_update_new(metrics,
                           json_pack("{sssosb}", "version", JOBD_VERSION, "startedAt",
                                     field_number_to_json(FIELD_TIME, site.started_at_ms), "storageHealthy", false));
    return metrics;
}

static void describe_trouble(json_t *schedule, const schedule_row *row) {
    job_row last;
    bool has_failed = row->last_state != UNSET && job_state_in((job_state)row->last_state, FAILURE_STATES);
    json_object_update_new(
        schedule, json_pack("{sosososo*}", "lastMissedAt", field_number_to_json(FIELD_TIME, row->last_missed_at),
                            "lastFinishedAt", field_number_to_json(FIELD_TIME, row->last_finished_at), "error",
                            *row->fault ? text_to_json_escaped(row->fault) : json_null(), "lastJobIsKept",
                            has_failed ? json_boolean(store_job_load(row->last_job, &last)) : NULL));
}

static void describe_schedule(void *schedules, const schedule_row *row) {
    /* One that is held up by its last run has a due time, but no time to fire. */
    int64_t due_at = row->paused ? UNSET : value_or(row->fire_at, row->due_at);
    json_array_append_new(schedules,
                          json_pack("{sssosbsIsososs?soso}", "name", row->name, "owner",
                                    json_sprintf("%u", (uid_t)row->uid), "paused", (int)row->paused, "missed",
                                    (json_int_t)row->missed, "dueAt", field_number_to_json(FIELD_TIME, due_at),
                                    "lastSuccessAt", field_number_to_json(FIELD_TIME, row->last_success_at),
                                    "lastState", row->last_state == UNSET ? NULL : JOB_STATE_NAMES[row->last_state],
                                    "lastJob", field_number_to_json(FIELD_INTEGER, row->last_job), "lastRunSeconds",
                                    field_number_to_json(FIELD_DURATION, row->last_run_time)));
    describe_trouble(json_array_get(schedules, json_array_size(schedules) - 1), row);
}

static store_status try_writing(store_op *op) {
    (void)op;
    store_db_info_try_writing();
    return STORE_PARKED;
}

json_t *metrics_gather(int64_t viewer) {
    json_t *metrics = metrics_without_store();
    POOLS_EACH (each)
        if (notice_pool_lets_see(each, NULL))
            pool_metrics_describe(each, json_object_get(json_object_get(metrics, "pools"), pool_name(each)));
    json_object_update_new(metrics,
                           json_pack("{sososbsIsI}", "users", lineup_describe_users(NULL, viewer, true), "resources",
                                     resource_report_amounts(), "containsJobs", !containment_why_not(),
                                     "noticesPending", (json_int_t)store_notices_count_pending(), "noticesGivenUp",
                                     (json_int_t)notices_count_given_up()));
    json_object_update_new(
        metrics, json_pack("{sososb}", "now", field_number_to_json(FIELD_TIME, clock_wall_ms()), "lastNoticeGivenUpAt",
                           field_number_to_json(FIELD_TIME, notices_last_given_up_at()), "isOwner", viewer == UNSET));
    json_t *schedules = json_array();
    store_schedules_each_progress(viewer, describe_schedule, schedules);
    /* Only a write can show that a failure is over, and the store repeats this one until it fits. */
    static store_op probe = {.run = try_writing};
    if (store_last_write_failed())
        store_wake(&probe);
    json_object_update_new(metrics, json_pack("{sosbsIso}", "schedules", schedules, "storageHealthy",
                                              store_has_disk_space() && !store_last_write_failed(), "stateBytes",
                                              (json_int_t)store_db_info_size(), "commitTime",
                                              histogram_to_json(store_commit_times())));
    return metrics;
}
