# These build on phased-rules.yml.
groups:
  - name: phased-alerts
    rules:
      - alert: PhasedDown
        expr: up{job="phased"} == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer."

      - alert: PhasedWorkerStuck
        expr: phased_loop_blocked_seconds > 5
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.worker }} of {{ $labels.instance }} is stuck. phasectl stats names the callback."

      - alert: PhasedServerErrors
        expr: |
          sum by (job, instance) (rate(phased_http_requests_total{code=~"5.."}[5m]))
            / sum by (job, instance) (rate(phased_http_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers {{ $value | humanizePercentage }} of requests with a 5xx."

      # A request lasts until the kernel has its last byte. Raise the bound if many are large downloads.
      - alert: PhasedRequestLatencyHigh
        expr: instance:phased_http_request_duration_seconds:p99_5m > 0.5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The request p99 of {{ $labels.instance }} is over 500 ms. phasectl why names the cause."

      - alert: PhasedListenQueueDrops
        expr: increase(phased_listen_drops_total[5m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The kernel dropped connections to {{ $labels.listener }} on {{ $labels.instance }}. Their clients wait a second or more to try again."

      - alert: PhasedListenQueueFilling
        expr: phased_listen_queue_length / phased_listen_queue_limit > 0.5
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The listen queue of {{ $labels.listener }} on {{ $labels.instance }} is {{ $value | humanizePercentage }} full."

      - alert: PhasedThrottled
        expr: rate(phased_cgroup_throttled_seconds_total[5m]) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps using up its cgroup's CPU quota. Raise the quota, or use fewer workers."

      - alert: PhasedWaitingForCpu
        expr: rate(phased_run_queue_seconds_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} of {{ $labels.instance }} waits for a CPU {{ $value | humanizePercentage }} of the time."

      - alert: PhasedMajorFaults
        expr: rate(phased_major_faults_total[5m]) > 10
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} reads its own memory back from disk {{ $value | humanize }} times a second: the machine or the cgroup is short of memory."

      - alert: PhasedFrozen
        expr: increase(phased_frozen_seconds_total[5m]) > 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} was frozen for over 1 s in 5 minutes, as by SIGSTOP, a debugger or a paused machine."

      - alert: PhasedStalls
        expr: sum by (job, instance, cause) (increase(phased_stall_seconds_total[5m])) > 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} lost over 1 s in 5 minutes to {{ $labels.cause }} stalls. See phasectl stalls --since 10m."

      - alert: PhasedLoopLagHigh
        expr: instance:phased_loop_lag_seconds:p99_5m > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The loop lag p99 of {{ $labels.instance }} is over 50 ms."

      - alert: PhasedWorkerSaturated
        expr: worker:phased_phase_seconds:rate5m > 0.9
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Worker {{ $labels.worker }} of {{ $labels.instance }} is {{ $value | humanizePercentage }} busy."

      - alert: PhasedPoolSaturated
        expr: instance:phased_pool_wait_seconds:p99_5m > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Jobs on {{ $labels.instance }} wait over 100 ms for a pool thread: the disk is slow, or --pool-threads too low."

      - alert: PhasedFileDescriptorsLow
        expr: process_open_fds{job="phased"} / process_max_fds > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of its file descriptors."

      - alert: PhasedConnectionsNearLimit
        expr: sum by (job, instance) (phased_http_connections) / on (job, instance) phased_max_connections > 0.9
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} holds {{ $value | humanizePercentage }} of the connections that it may."

      - alert: PhasedReloadFailed
        expr: increase(phased_reloads_total{result="failed"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "A reload of {{ $labels.instance }} failed, and the old settings stayed. Its log says why."

      - alert: PhasedCertificateExpiring
        expr: phased_tls_certificate_expiry_timestamp_seconds - time() < 7 * 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.file }} on {{ $labels.instance }} has less than a week left. Renew it, then reload."
