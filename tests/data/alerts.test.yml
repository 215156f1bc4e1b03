# For `promtool test rules`: each alert, firing and quiet.
rule_files: [../../conf/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="jobd", instance="a"}', values: "1 0 1 0x5"}
      - {series: 'up{job="other", instance="b"}', values: "0x9"}
    alert_rule_test:
      - {eval_time: 4m, alertname: JobdDown, exp_alerts: []}
      - eval_time: 6m
        alertname: JobdDown
        exp_alerts:
          - exp_labels: {severity: critical, job: jobd, instance: a}
            exp_annotations: {summary: jobd on a does not answer}

  - interval: 1m
    input_series:
      - {series: 'jobd_storage_healthy{instance="a"}', values: "1 0 1 0x3"}
    alert_rule_test:
      - {eval_time: 2m, alertname: JobdStorageFailing, exp_alerts: []}
      - eval_time: 5m
        alertname: JobdStorageFailing
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: jobd on a cannot store jobs}

  - interval: 1m
    input_series:
      - {series: 'jobd_pool_active_jobs{pool="full"}', values: "2x40"}
      - {series: 'jobd_pool_core_size{pool="full"}', values: "2x40"}
      - {series: 'jobd_pool_queued_jobs{pool="full"}', values: "5x40"}
      - {series: 'jobd_pool_paused{pool="full"}', values: "0x40"}
      - {series: 'jobd_pool_active_jobs{pool="keeps-up"}', values: "2x40"}
      - {series: 'jobd_pool_core_size{pool="keeps-up"}', values: "2x40"}
      - {series: 'jobd_pool_queued_jobs{pool="keeps-up"}', values: "0x40"}
      - {series: 'jobd_pool_paused{pool="keeps-up"}', values: "0x40"}
    alert_rule_test:
      - {eval_time: 20m, alertname: JobdPoolSaturated, exp_alerts: []}
      - eval_time: 35m
        alertname: JobdPoolSaturated
        exp_alerts:
          - exp_labels: {severity: warning, pool: full}
            exp_annotations: {summary: Pool full has had no free worker for 30 minutes}

  - interval: 1m
    input_series:
      - {series: 'jobd_pool_oldest_queued_seconds{pool="stuck"}', values: "0+60x30"}
      - {series: 'jobd_pool_completed_jobs_total{pool="stuck"}', values: "7x30"}
      - {series: 'jobd_pool_paused{pool="stuck"}', values: "0x30"}
      - {series: 'jobd_pool_oldest_queued_seconds{pool="long"}', values: "0+60x30"}
      - {series: 'jobd_pool_completed_jobs_total{pool="long"}', values: "0+1x30"}
      - {series: 'jobd_pool_paused{pool="long"}', values: "0x30"}
      - {series: 'jobd_pool_oldest_queued_seconds{pool="paused"}', values: "0+60x30"}
      - {series: 'jobd_pool_completed_jobs_total{pool="paused"}', values: "7x30"}
      - {series: 'jobd_pool_paused{pool="paused"}', values: "1x30"}
    alert_rule_test:
      - {eval_time: 10m, alertname: JobdQueueStalled, exp_alerts: []}
      - eval_time: 20m
        alertname: JobdQueueStalled
        exp_alerts:
          - exp_labels: {severity: warning, pool: stuck}
            exp_annotations: {summary: "Pool stuck has jobs queued, and has finished none for 15 minutes"}

  # The fall to 0 is a restart.
  - interval: 1m
    input_series:
      - {series: 'jobd_pool_rejected_jobs_total{pool="p"}', values: "4 4 0 0 1x20"}
    alert_rule_test:
      - {eval_time: 3m, alertname: JobdJobsRejected, exp_alerts: []}
      - eval_time: 5m
        alertname: JobdJobsRejected
        exp_alerts:
          - exp_labels: {severity: warning, pool: p}
            exp_annotations: {summary: Pool p is turning jobs away}
      - {eval_time: 20m, alertname: JobdJobsRejected, exp_alerts: []}

  - interval: 1m
    input_series:
      - {series: 'jobd_pool_results_total{pool="bad", state="succeeded"}', values: "0+8x30"}
      - {series: 'jobd_pool_results_total{pool="bad", state="timedOut"}', values: "0+2x30"}
      - {series: 'jobd_pool_results_total{pool="good", state="succeeded"}', values: "0+50x30"}
      - {series: 'jobd_pool_results_total{pool="good", state="failed"}', values: "0+1x30"}
      - {series: 'jobd_pool_results_total{pool="rare", state="failed"}', values: "0x9 1x20"}
    alert_rule_test:
      - {eval_time: 3m, alertname: JobdHighFailureRate, exp_alerts: []}
      - eval_time: 20m
        alertname: JobdHighFailureRate
        exp_alerts:
          - exp_labels: {severity: warning, pool: bad}
            exp_annotations: {summary: More than a tenth of the jobs in pool bad fail}

  - interval: 1m
    input_series:
      - {series: 'jobd_schedule_next_due_timestamp_seconds{schedule="late"}', values: "60x20"}
      - {series: 'jobd_schedule_next_due_timestamp_seconds{schedule="skips"}', values: "60+60x20"}
      - {series: 'jobd_schedule_missed_firings_total{schedule="skips"}', values: "3x9 4x10"}
      - {series: 'jobd_schedule_next_due_timestamp_seconds{schedule="fine"}', values: "60+60x20"}
      - {series: 'jobd_schedule_missed_firings_total{schedule="fine"}', values: "3x20"}
    alert_rule_test:
      - {eval_time: 5m, alertname: JobdScheduleOverdue, exp_alerts: []}
      - eval_time: 15m
        alertname: JobdScheduleOverdue
        exp_alerts:
          - exp_labels: {severity: warning, schedule: late}
            exp_annotations: {summary: Schedule late did not run when it was due}
          - exp_labels: {severity: warning, schedule: skips}
            exp_annotations: {summary: Schedule skips did not run when it was due}

  - interval: 1m
    input_series:
      - {series: 'jobd_schedule_last_result{schedule="nightly", state="succeeded"}', values: "1x4 stale"}
      - {series: 'jobd_schedule_last_result{schedule="nightly", state="failed"}', values: "_x5 1x4"}
    alert_rule_test:
      - {eval_time: 3m, alertname: JobdScheduleFailed, exp_alerts: []}
      - eval_time: 7m
        alertname: JobdScheduleFailed
        exp_alerts:
          - exp_labels: {severity: warning, schedule: nightly}
            exp_annotations: {summary: The last run of schedule nightly failed}

  - interval: 1m
    input_series:
      - {series: 'jobd_notices_given_up_total{instance="db1"}', values: "2x4 3x4"}
    alert_rule_test:
      - {eval_time: 3m, alertname: JobdNoticeGivenUp, exp_alerts: []}
      - eval_time: 7m
        alertname: JobdNoticeGivenUp
        exp_alerts:
          - exp_labels: {severity: warning, instance: db1}
            exp_annotations: {summary: A notice from db1 never arrived}

  - interval: 1m
    input_series:
      - {series: 'jobd_node_up{node="lost"}', values: "1 0 1 0x5"}
      - {series: 'jobd_node_draining{node="lost"}', values: "0x8"}
      - {series: 'jobd_node_up{node="drained"}', values: "1 0x7"}
      - {series: 'jobd_node_draining{node="drained"}', values: "1x8"}
      - {series: 'jobd_node_up{node="live"}', values: "1x8"}
      - {series: 'jobd_node_draining{node="live"}', values: "0x8"}
    alert_rule_test:
      - {eval_time: 4m, alertname: JobdNodeDown, exp_alerts: []}
      - eval_time: 6m
        alertname: JobdNodeDown
        exp_alerts:
          - exp_labels: {severity: critical, node: lost}
            exp_annotations: {summary: Node lost is down}
