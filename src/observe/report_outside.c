/* The series on /metrics that come from outside the loops. */
#include "files/compress/compress.h"
#include "observe/observer.h"

/* `label` may be NULL, with its value. */
static void write_sample(struct buffer *out, const char *name, const char *label,
                         const char *label_value, uint64_t value, uint64_t unit)
{
    format_text(out, name);
    if (label) {
        buffer_printf(out, "{%s=", label);
        format_string(out, "", label_value);
    }
    format_decimal(out, label ? "} " : " ", value, unit);
    format_text(out, "\n");
}

static void write_listeners(struct buffer *out, const struct system_reading *reading)
{
    static const char *const families[][3] = {
        {"phased_listen_queue_length", "gauge", "Connections that wait to be accepted."},
        {"phased_listen_queue_limit", "gauge", "How many connections may wait to be accepted."},
        {"phased_listen_drops_total", "counter", "Attempts to connect that the kernel dropped."},
    };
    for (size_t family = 0; family < COUNT_OF(families); family++) {
        format_family(out, families[family][0], families[family][1], families[family][2]);
        for (size_t i = 0; i < reading->listener_count; i++) {
            const struct listen_queue *queue = &reading->listeners[i];
            const uint64_t values[] = {queue->queued, queue->limit, queue->drops};
            write_sample(out, families[family][0], "listener", queue->name, values[family], 1);
        }
    }
}

static void write_kernel_view(struct observer *observer, struct buffer *out)
{
    static const char run_queue[] = "phased_run_queue_seconds_total";
    struct system_reading reading;
    system_view_read(observer->system, &reading);
    format_series(out, "phased_cgroup_cpu_quota", "gauge",
                  "The CPUs that the cgroup's quota allows, or 0 without one.", reading.quota,
                  1000);
    format_series(out, "phased_cgroup_throttled_seconds_total", "counter",
                  "Time for which the CPU quota held the cgroup back.", reading.throttled_ns,
                  NS_PER_S);
    format_series(out, "phased_cgroup_throttled_periods_total", "counter",
                  "Periods in which the cgroup used up its CPU quota.", reading.throttled_periods,
                  1);
    format_series(out, "phased_major_faults_total", "counter",
                  "Page faults that had to wait for a disk.", reading.major_faults, 1);
    format_series(out, "phased_frozen_seconds_total", "counter",
                  "Time for which the whole process was stopped or frozen.", reading.frozen_ns,
                  NS_PER_S);
    write_listeners(out, &reading);
    format_family(out, run_queue, "counter", "Time that a worker was ready and waited for a CPU.");
    for (size_t worker = 0; worker < observer->worker_count; worker++) {
        char number[NUMBER_DIGITS_MAX + 1];
        *put_number(number, worker) = '\0';
        write_sample(out, run_queue, "worker", number,
                     system_view_worker(observer->system, worker).run_queue_ns, NS_PER_S);
    }
}

static void write_history(const struct observer *observer, struct buffer *out)
{
    static const char incidents[] = "phased_incidents_total";
    format_family(out, incidents, "counter", "Incidents that have ended, by their main cause.");
    for (enum why_cause cause = 0; cause < WHY_DOWN; cause++)
        write_sample(out, incidents, "cause", why_cause_names[cause],
                     sampler_incidents(observer->sampler, cause), 1);
    struct history_status status = history_status(observer->history);
    format_series(out, "phased_history_bytes", "gauge", "The size of the history.",
                  (uint64_t)status.bytes, 1);
    if (status.wants_file)
        format_series(out, "phased_history_file_ok", "gauge",
                      "1 while the history reaches its file.", status.file_ok, 1);
}

static void write_compressor(struct buffer *out)
{
    static const char jobs[] = "phased_compress_jobs_total";
    struct compress_totals totals = compress_totals();
    format_series(out, "phased_compress_cpu_seconds_total", "counter",
                  "CPU time spent on compression.", totals.cpu_ns, NS_PER_S);
    format_series(out, "phased_compress_cache_bytes", "gauge",
                  "Memory that compressed bodies take.", totals.held_bytes, 1);
    format_family(out, jobs, "counter", "Jobs that the compressor has finished.");
    write_sample(out, jobs, "kind", "quick", totals.quick_forms, 1);
    write_sample(out, jobs, "kind", "smaller", totals.better_forms, 1);
    write_sample(out, jobs, "kind", "sibling", totals.siblings_checked, 1);
}

void report_outside(struct observer *observer, struct buffer *out)
{
    write_kernel_view(observer, out);
    write_history(observer, out);
    write_compressor(out);
}
