# Merges workers and instances. Percentiles cannot be averaged, so each is taken from summed
# buckets. A rule's name starts with the labels that it keeps.
groups:
  - name: phased
    rules:
      - record: instance:phased_loop_lag_seconds_bucket:rate5m
        expr: sum by (job, instance, le) (rate(phased_loop_lag_seconds_bucket[5m]))
      - record: instance:phased_loop_lag_seconds:p99_5m
        expr: histogram_quantile(0.99, instance:phased_loop_lag_seconds_bucket:rate5m)
      - record: job:phased_loop_lag_seconds_bucket:rate5m
        expr: sum by (job, le) (instance:phased_loop_lag_seconds_bucket:rate5m)
      - record: job:phased_loop_lag_seconds:p99_5m
        expr: histogram_quantile(0.99, job:phased_loop_lag_seconds_bucket:rate5m)

      # ">= 0" drops the NaN of a histogram that saw nothing.
      - record: job_phase:phased_phase_duration_seconds_bucket:rate5m
        expr: sum by (job, phase, le) (rate(phased_phase_duration_seconds_bucket[5m]))
      - record: job_phase:phased_phase_duration_seconds:p99_5m
        expr: histogram_quantile(0.99, job_phase:phased_phase_duration_seconds_bucket:rate5m) >= 0
      - record: job:phased_http_request_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99,
            sum by (job, le) (rate(phased_http_request_duration_seconds_bucket[5m]))) >= 0
      - record: instance:phased_http_request_duration_seconds:p99_5m
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(phased_http_request_duration_seconds_bucket[5m]))) >= 0
      - record: instance:phased_pool_wait_seconds:p99_5m
        expr: |
          histogram_quantile(0.99,
            sum by (job, instance, le) (rate(phased_pool_wait_seconds_bucket[5m]))) >= 0

      # Shares of wall time.
      - record: job_phase:phased_phase_seconds:avg_rate5m
        expr: avg by (job, phase) (rate(phased_phase_seconds_total[5m]))
      - record: worker:phased_phase_seconds:rate5m
        expr: sum by (job, instance, worker) (rate(phased_phase_seconds_total[5m]))
