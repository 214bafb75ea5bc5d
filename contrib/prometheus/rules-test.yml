# Run with: promtool test rules rules-test.yml
# Each alert has an instance "a" that must fire it, and an instance "b" that must not.
rule_files: [phased-rules.yml, phased-alerts.yml]
group_eval_order: [phased, phased-alerts]

tests:
  - name: lag is merged by bucket, so one slow instance of two sets the fleet's p99
    interval: 1m
    input_series:
      - {series: 'phased_loop_lag_seconds_bucket{job="phased", instance="a", worker="0", le="0.01"}', values: 0+0x20}
      - {series: 'phased_loop_lag_seconds_bucket{job="phased", instance="a", worker="0", le="1.01"}', values: 0+60x20}
      - {series: 'phased_loop_lag_seconds_bucket{job="phased", instance="a", worker="0", le="+Inf"}', values: 0+60x20}
      - {series: 'phased_loop_lag_seconds_bucket{job="phased", instance="b", worker="0", le="0.01"}', values: 0+60x20}
      - {series: 'phased_loop_lag_seconds_bucket{job="phased", instance="b", worker="0", le="1.01"}', values: 0+60x20}
      - {series: 'phased_loop_lag_seconds_bucket{job="phased", instance="b", worker="0", le="+Inf"}', values: 0+60x20}
    promql_expr_test:
      - expr: round(1000 * job:phased_loop_lag_seconds:p99_5m)
        eval_time: 10m
        exp_samples: [{labels: '{job="phased"}', value: 990}]
    alert_rule_test:
      - {alertname: PhasedLoopLagHigh, eval_time: 5m}
      - alertname: PhasedLoopLagHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: warning}
            exp_annotations: {summary: The loop lag p99 of a is over 50 ms.}

  - name: phases are merged across a restart, and one that never ran has no p99
    interval: 1m
    input_series:
      - {series: 'phased_phase_duration_seconds_bucket{job="phased", instance="a", phase="poll", le="1"}', values: 0+0x10}
      - {series: 'phased_phase_duration_seconds_bucket{job="phased", instance="a", phase="poll", le="2"}', values: 0+60x7 60+60x2}
      - {series: 'phased_phase_duration_seconds_bucket{job="phased", instance="a", phase="poll", le="+Inf"}', values: 0+60x7 60+60x2}
      - {series: 'phased_phase_duration_seconds_bucket{job="phased", instance="b", phase="poll", le="1"}', values: 0+180x10}
      - {series: 'phased_phase_duration_seconds_bucket{job="phased", instance="b", phase="poll", le="2"}', values: 0+180x10}
      - {series: 'phased_phase_duration_seconds_bucket{job="phased", instance="b", phase="poll", le="+Inf"}', values: 0+180x10}
      - {series: 'phased_phase_duration_seconds_bucket{job="phased", instance="b", phase="idle", le="1"}', values: 0+0x10}
      - {series: 'phased_phase_duration_seconds_bucket{job="phased", instance="b", phase="idle", le="+Inf"}', values: 0+0x10}
    promql_expr_test:
      - expr: round(1000 * job_phase:phased_phase_duration_seconds:p99_5m)
        eval_time: 10m
        exp_samples: [{labels: '{job="phased", phase="poll"}', value: 1960}]

  - name: request durations are merged by bucket
    interval: 1m
    input_series:
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="a", le="1"}', values: 0+0x10}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="a", le="2"}', values: 0+60x10}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="a", le="+Inf"}', values: 0+60x10}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="b", le="1"}', values: 0+540x10}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="b", le="2"}', values: 0+540x10}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="b", le="+Inf"}', values: 0+540x10}
    promql_expr_test:
      - expr: round(1000 * job:phased_http_request_duration_seconds:p99_5m)
        eval_time: 10m
        exp_samples: [{labels: '{job="phased"}', value: 1900}]

  - name: a worker's phases add up to its load
    interval: 1m
    input_series:
      - {series: 'phased_phase_seconds_total{job="phased", instance="a", worker="1", phase="poll"}', values: 0+30x20}
      - {series: 'phased_phase_seconds_total{job="phased", instance="a", worker="1", phase="check"}', values: 0+27x20}
      - {series: 'phased_phase_seconds_total{job="phased", instance="b", worker="0", phase="poll"}', values: 0+30x20}
      - {series: 'phased_phase_seconds_total{job="phased", instance="b", worker="1", phase="poll"}', values: 0+48x20}
    promql_expr_test:
      - expr: round(100 * job_phase:phased_phase_seconds:avg_rate5m{phase="poll"})
        eval_time: 10m
        exp_samples: [{labels: '{job="phased", phase="poll"}', value: 60}]
    alert_rule_test:
      - alertname: PhasedWorkerSaturated
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, worker: "1", severity: warning}
            exp_annotations: {summary: Worker 1 of a is 95% busy.}

  - name: one missed scrape is not an outage
    interval: 1m
    input_series:
      - {series: 'up{job="phased", instance="a"}', values: 1 0 0}
      - {series: 'up{job="phased", instance="b"}', values: 1 1 0}
    alert_rule_test:
      - alertname: PhasedDown
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: critical}
            exp_annotations: {summary: a does not answer.}

  - name: a stuck worker is reported at once
    interval: 1m
    input_series:
      - {series: 'phased_loop_blocked_seconds{job="phased", instance="a", worker="0"}', values: 0 12}
      - {series: 'phased_loop_blocked_seconds{job="phased", instance="b", worker="0"}', values: 0 0.3}
    alert_rule_test:
      - alertname: PhasedWorkerStuck
        eval_time: 1m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, worker: "0", severity: critical}
            exp_annotations: {summary: Worker 0 of a is stuck. phasectl stats names the callback.}

  - name: stalls are reported by cause, and then clear
    interval: 1m
    input_series:
      - {series: 'phased_stall_seconds_total{job="phased", instance="a", worker="0", cause="cpu"}', values: 0+0x5 2+0x10}
      - {series: 'phased_stall_seconds_total{job="phased", instance="b", worker="0", cause="cpu"}', values: 0+0x5 0.3+0x10}
    alert_rule_test:
      - alertname: PhasedStalls
        eval_time: 7m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, cause: cpu, severity: warning}
            exp_annotations: {summary: a lost over 1 s in 5 minutes to cpu stalls. See phasectl stalls --since 10m.}
      - {alertname: PhasedStalls, eval_time: 15m}

  - name: only the server's own errors count
    interval: 1m
    input_series:
      - {series: 'phased_http_requests_total{job="phased", instance="a", code="200"}', values: 0+900x10}
      - {series: 'phased_http_requests_total{job="phased", instance="a", code="503"}', values: 0+100x10}
      - {series: 'phased_http_requests_total{job="phased", instance="b", code="404"}', values: 0+100x10}
    alert_rule_test:
      - alertname: PhasedServerErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: critical}
            exp_annotations: {summary: a answers 10% of requests with a 5xx.}

  - name: an idle pool is not a saturated one
    interval: 1m
    input_series:
      - {series: 'phased_pool_wait_seconds_bucket{job="phased", instance="a", le="0.1"}', values: 0+30x20}
      - {series: 'phased_pool_wait_seconds_bucket{job="phased", instance="a", le="1"}', values: 0+60x20}
      - {series: 'phased_pool_wait_seconds_bucket{job="phased", instance="a", le="+Inf"}', values: 0+60x20}
      - {series: 'phased_pool_wait_seconds_bucket{job="phased", instance="b", le="1"}', values: 0+0x20}
      - {series: 'phased_pool_wait_seconds_bucket{job="phased", instance="b", le="+Inf"}', values: 0+0x20}
    alert_rule_test:
      - alertname: PhasedPoolSaturated
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: warning}
            exp_annotations: {summary: "Jobs on a wait over 100 ms for a pool thread: the disk is slow, or --pool-threads too low."}

  - name: descriptors run low
    interval: 1m
    input_series:
      - {series: 'process_open_fds{job="phased", instance="a"}', values: 950+0x10}
      - {series: 'process_max_fds{job="phased", instance="a"}', values: 1000+0x10}
      - {series: 'process_open_fds{job="phased", instance="b"}', values: 950+0x10}
      - {series: 'process_max_fds{job="phased", instance="b"}', values: 2000+0x10}
    alert_rule_test:
      - alertname: PhasedFileDescriptorsLow
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: warning}
            exp_annotations: {summary: a uses 95% of its file descriptors.}

  - name: all workers' connections count against the limit
    interval: 1m
    input_series:
      - {series: 'phased_http_connections{job="phased", instance="a", worker="0"}', values: 50+0x10}
      - {series: 'phased_http_connections{job="phased", instance="a", worker="1"}', values: 45+0x10}
      - {series: 'phased_max_connections{job="phased", instance="a"}', values: 100+0x10}
      - {series: 'phased_http_connections{job="phased", instance="b", worker="0"}', values: 50+0x10}
      - {series: 'phased_max_connections{job="phased", instance="b"}', values: 100+0x10}
    alert_rule_test:
      - alertname: PhasedConnectionsNearLimit
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: warning}
            exp_annotations: {summary: a holds 95% of the connections that it may.}

  - name: a reload fails, and a certificate runs out
    interval: 1m
    input_series:
      - {series: 'phased_reloads_total{job="phased", instance="a", result="failed"}', values: 0 0 1}
      - {series: 'phased_reloads_total{job="phased", instance="b", result="done"}', values: 0 0 1}
      - {series: 'phased_tls_certificate_expiry_timestamp_seconds{job="phased", instance="a", file="a.pem"}', values: 518400+0x2}
      - {series: 'phased_tls_certificate_expiry_timestamp_seconds{job="phased", instance="a", file="b.pem"}', values: 691200+0x2}
    alert_rule_test:
      - alertname: PhasedReloadFailed
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, result: failed, severity: warning}
            exp_annotations: {summary: "A reload of a failed, and the old settings stayed. Its log says why."}
      - alertname: PhasedCertificateExpiring
        eval_time: 2m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, file: a.pem, severity: warning}
            exp_annotations: {summary: "a.pem on a has less than a week left. Renew it, then reload."}

  - name: one request in fifty is slow, against one in a thousand
    interval: 1m
    input_series:
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="a", le="0.01"}', values: 0+980x15}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="a", le="1"}', values: 0+980x15}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="a", le="2"}', values: 0+1000x15}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="a", le="+Inf"}', values: 0+1000x15}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="b", le="0.01"}', values: 0+999x15}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="b", le="1"}', values: 0+999x15}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="b", le="2"}', values: 0+1000x15}
      - {series: 'phased_http_request_duration_seconds_bucket{job="phased", instance="b", le="+Inf"}', values: 0+1000x15}
    alert_rule_test:
      - {alertname: PhasedRequestLatencyHigh, eval_time: 3m}
      - alertname: PhasedRequestLatencyHigh
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: warning}
            exp_annotations: {summary: "The request p99 of a is over 500 ms. phasectl why names the cause."}

  - name: a listener drops connections now, and another did long ago
    interval: 1m
    input_series:
      - {series: 'phased_listen_drops_total{job="phased", instance="a", listener="[::]:80"}', values: 0+0x13 3 3}
      - {series: 'phased_listen_drops_total{job="phased", instance="b", listener="[::]:80"}', values: 0 40+0x14}
    alert_rule_test:
      - alertname: PhasedListenQueueDrops
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, listener: "[::]:80", severity: warning}
            exp_annotations: {summary: "The kernel dropped connections to [::]:80 on a. Their clients wait a second or more to try again."}

  - name: a listen queue stays over half full
    interval: 1m
    input_series:
      - {series: 'phased_listen_queue_length{job="phased", instance="a", listener="[::]:80"}', values: 96+0x15}
      - {series: 'phased_listen_queue_limit{job="phased", instance="a", listener="[::]:80"}', values: 128+0x15}
      - {series: 'phased_listen_queue_length{job="phased", instance="b", listener="[::]:80"}', values: 96+0x15}
      - {series: 'phased_listen_queue_limit{job="phased", instance="b", listener="[::]:80"}', values: 4096+0x15}
    alert_rule_test:
      - alertname: PhasedListenQueueFilling
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, listener: "[::]:80", severity: warning}
            exp_annotations: {summary: "The listen queue of [::]:80 on a is 75% full."}

  - name: the CPU quota is used up
    interval: 1m
    input_series:
      - {series: 'phased_cgroup_throttled_seconds_total{job="phased", instance="a"}', values: 0+3x15}
      - {series: 'phased_cgroup_throttled_seconds_total{job="phased", instance="b"}', values: 0+0.1x15}
    alert_rule_test:
      - {alertname: PhasedThrottled, eval_time: 3m}
      - alertname: PhasedThrottled
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: warning}
            exp_annotations: {summary: "a keeps using up its cgroup's CPU quota. Raise the quota, or use fewer workers."}

  - name: a worker waits for a CPU
    interval: 1m
    input_series:
      - {series: 'phased_run_queue_seconds_total{job="phased", instance="a", worker="1"}', values: 0+15x15}
      - {series: 'phased_run_queue_seconds_total{job="phased", instance="b", worker="1"}', values: 0+1x15}
    alert_rule_test:
      - {alertname: PhasedWaitingForCpu, eval_time: 3m}
      - alertname: PhasedWaitingForCpu
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, worker: 1, severity: warning}
            exp_annotations: {summary: "Worker 1 of a waits for a CPU 25% of the time."}

  - name: memory is read back from disk
    interval: 1m
    input_series:
      - {series: 'phased_major_faults_total{job="phased", instance="a"}', values: 0+3000x15}
      - {series: 'phased_major_faults_total{job="phased", instance="b"}', values: 500+6x15}
    alert_rule_test:
      - {alertname: PhasedMajorFaults, eval_time: 3m}
      - alertname: PhasedMajorFaults
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: warning}
            exp_annotations: {summary: "a reads its own memory back from disk 50 times a second: the machine or the cgroup is short of memory."}

  - name: the process was frozen
    interval: 1m
    input_series:
      - {series: 'phased_frozen_seconds_total{job="phased", instance="a"}', values: 0+0x13 3 3}
      - {series: 'phased_frozen_seconds_total{job="phased", instance="b"}', values: 0+0x13 0.2 0.2}
    alert_rule_test:
      - alertname: PhasedFrozen
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: phased, instance: a, severity: warning}
            exp_annotations: {summary: "a was frozen for over 1 s in 5 minutes, as by SIGSTOP, a debugger or a paused machine."}
