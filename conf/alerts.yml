# Prometheus alert rules for jobd. They expect its scrape job to be named "jobd".
groups:
  - name: jobd
    rules:
      - alert: JobdDown
        expr: up{job="jobd"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "jobd on {{ $labels.instance }} does not answer"

      - alert: JobdStorageFailing
        expr: jobd_storage_healthy == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "jobd on {{ $labels.instance }} cannot store jobs"

      # A pool grows past its core size only once its queue is full, so the core size is what counts.
      - alert: JobdPoolSaturated
        expr: >
          jobd_pool_active_jobs >= jobd_pool_core_size
          and jobd_pool_queued_jobs > 0 and jobd_pool_paused == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has had no free worker for 30 minutes"

      - alert: JobdQueueStalled
        expr: >
          jobd_pool_oldest_queued_seconds > 900
          and increase(jobd_pool_completed_jobs_total[15m]) == 0 and jobd_pool_paused == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} has jobs queued, and has finished none for 15 minutes"

      - alert: JobdJobsRejected
        expr: increase(jobd_pool_rejected_jobs_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.pool }} is turning jobs away"

      - alert: JobdHighFailureRate
        expr: >
          sum without (state) (increase(jobd_pool_results_total{state=~"failed|timedOut|interrupted"}[15m]))
          > 0.1 * sum without (state) (increase(jobd_pool_results_total[15m]))
          and sum without (state) (increase(jobd_pool_results_total[15m])) >= 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "More than a tenth of the jobs in pool {{ $labels.pool }} fail"

      - alert: JobdScheduleOverdue
        expr: >
          time() - jobd_schedule_next_due_timestamp_seconds > 600
          or increase(jobd_schedule_missed_firings_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "Schedule {{ $labels.schedule }} did not run when it was due"

      - alert: JobdScheduleFailed
        expr: max without (state) (jobd_schedule_last_result{state=~"failed|timedOut|interrupted"})
        labels: {severity: warning}
        annotations:
          summary: "The last run of schedule {{ $labels.schedule }} failed"

      - alert: JobdNoticeGivenUp
        expr: increase(jobd_notices_given_up_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A notice from {{ $labels.instance }} never arrived"

      # Whoever drained a node means it to go.
      - alert: JobdNodeDown
        expr: jobd_node_up == 0 unless jobd_node_draining == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Node {{ $labels.node }} is down"
