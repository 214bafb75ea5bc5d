#include "observe/history/sample.h"

#include "base/bounds.h"

const char *const why_cause_names[WHY_COUNT] = {
    "callback",     "blocked", "stopped",      "throttled", "descheduled", "overload", "handshakes",
    "accept_queue", "disk",    "slow_clients", "unknown",   "down",        "none",
};

const char *const waited_for_names[FOR_COUNT] = {"loop", "disk", "handler", "client", "crawling"};

/* These are the stored format: a change here needs a new HISTORY_VERSION. */
const struct column_info sample_columns[COL_COUNT] = {
    [COL_PHASES + PH_PHASE_TIMERS] = {"timers_us", COLUMN_SUM},
    [COL_PHASES + PH_PHASE_PENDING] = {"pending_us", COLUMN_SUM},
    [COL_PHASES + PH_PHASE_IDLE] = {"idle_us", COLUMN_SUM},
    [COL_PHASES + PH_PHASE_PREPARE] = {"prepare_us", COLUMN_SUM},
    [COL_PHASES + PH_PHASE_POLL] = {"poll_us", COLUMN_SUM},
    [COL_PHASES + PH_PHASE_CHECK] = {"check_us", COLUMN_SUM},
    [COL_PHASES + PH_PHASE_CLOSE] = {"close_us", COLUMN_SUM},
    [COL_PHASES + PH_PHASE_NEXT_TICK] = {"next_tick_us", COLUMN_SUM},
    [COL_PHASES + PH_PHASE_MICROTASK] = {"microtask_us", COLUMN_SUM},
    [COL_WAIT] = {"wait_us", COLUMN_SUM},
    [COL_LAG_P99] = {"lag_p99_us", COLUMN_WORST},
    [COL_LAG_MAX] = {"lag_max_us", COLUMN_WORST},
    [COL_REQUEST_P50] = {"request_p50_us", COLUMN_WORST},
    [COL_REQUEST_P99] = {"request_p99_us", COLUMN_WORST},
    [COL_REQUEST_MAX] = {"request_max_us", COLUMN_WORST},
    [COL_POOL_WAIT_P99] = {"pool_wait_p99_us", COLUMN_WORST},
    [COL_POOL_RUN_P99] = {"pool_run_p99_us", COLUMN_WORST},
    [COL_REQUESTS] = {"requests", COLUMN_SUM},
    [COL_STATUS_2XX] = {"status_2xx", COLUMN_SUM},
    [COL_STATUS_3XX] = {"status_3xx", COLUMN_SUM},
    [COL_STATUS_4XX] = {"status_4xx", COLUMN_SUM},
    [COL_STATUS_5XX] = {"status_5xx", COLUMN_SUM},
    [COL_STATUS_503] = {"status_503", COLUMN_SUM},
    [COL_CONNECTIONS] = {"connections", COLUMN_GAUGE},
    [COL_ACCEPTED] = {"accepted", COLUMN_SUM},
    [COL_HANDSHAKES] = {"handshakes", COLUMN_SUM},
    [COL_HANDSHAKE_WORK] = {"handshake_work_us", COLUMN_SUM},
    [COL_CACHE_HITS] = {"cache_hits", COLUMN_SUM},
    [COL_CACHE_MISSES] = {"cache_misses", COLUMN_SUM},
    [COL_POOL_JOBS] = {"pool_jobs", COLUMN_SUM},
    [COL_POOL_QUEUED] = {"pool_queued", COLUMN_GAUGE},
    [COL_POOL_RUNNING] = {"pool_running", COLUMN_GAUGE},
    [COL_DISK_THREADS] = {"disk_threads", COLUMN_WORST},
    [COL_STAGE_HANDSHAKE] = {"stage_handshake_us", COLUMN_SUM},
    [COL_STAGE_LOOP] = {"stage_loop_us", COLUMN_SUM},
    [COL_STAGE_POOL] = {"stage_pool_us", COLUMN_SUM},
    [COL_STAGE_DISK] = {"stage_disk_us", COLUMN_SUM},
    [COL_STAGE_SEND] = {"stage_send_us", COLUMN_SUM},
    [COL_STAGE_CLIENT] = {"stage_client_us", COLUMN_SUM},
    [COL_STALLS] = {"stalls", COLUMN_SUM},
    [COL_STALLED] = {"stalled_us", COLUMN_SUM},
    [COL_CPU] = {"cpu_us", COLUMN_SUM},
    [COL_RUN_QUEUE] = {"run_queue_us", COLUMN_SUM},
    [COL_BUSIEST] = {"busiest_percent", COLUMN_WORST},
    [COL_THROTTLED] = {"throttled_us", COLUMN_SUM},
    [COL_CPU_QUOTA] = {"cpu_quota_millis", COLUMN_WORST},
    [COL_FROZEN] = {"frozen_us", COLUMN_SUM},
    [COL_MAJOR_FAULTS] = {"major_faults", COLUMN_SUM},
    [COL_COMPRESSION] = {"compression_us", COLUMN_SUM},
    [COL_LISTEN_QUEUE] = {"listen_queue", COLUMN_WORST},
    [COL_LISTEN_LIMIT] = {"listen_limit", COLUMN_WORST},
    [COL_LISTEN_DROPS] = {"listen_drops", COLUMN_SUM},
    [COL_CRAWLING] = {"crawling_us", COLUMN_SUM},
    [COL_SLOW_POOL] = {"slow_pool_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_CALLBACK] = {"slow_callback_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_BLOCKED] = {"slow_blocked_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_STOPPED] = {"slow_stopped_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_THROTTLED] = {"slow_throttled_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_DESCHEDULED] = {"slow_descheduled_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_OVERLOAD] = {"slow_overload_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_HANDSHAKES] = {"slow_handshakes_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_ACCEPT_QUEUE] = {"slow_accept_queue_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_DISK] = {"slow_disk_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_SLOW_CLIENTS] = {"slow_clients_us", COLUMN_SUM},
    [COL_SLOW_TIME + WHY_UNKNOWN] = {"slow_unknown_us", COLUMN_SUM},
    [COL_SLOW_REQUESTS + FOR_LOOP] = {"waited_for_loop", COLUMN_SUM},
    [COL_SLOW_REQUESTS + FOR_DISK] = {"waited_for_disk", COLUMN_SUM},
    [COL_SLOW_REQUESTS + FOR_HANDLER] = {"waited_for_handler", COLUMN_SUM},
    [COL_SLOW_REQUESTS + FOR_CLIENT] = {"waited_for_client", COLUMN_SUM},
    [COL_SLOW_REQUESTS + FOR_CRAWLING] = {"waited_for_crawling", COLUMN_SUM},
    [COL_LONGEST + FOR_LOOP] = {"longest_loop_us", COLUMN_WORST},
    [COL_LONGEST + FOR_DISK] = {"longest_disk_us", COLUMN_WORST},
    [COL_LONGEST + FOR_HANDLER] = {"longest_handler_us", COLUMN_WORST},
    [COL_LONGEST + FOR_CLIENT] = {"longest_client_us", COLUMN_WORST},
    [COL_LONGEST + FOR_CRAWLING] = {"longest_crawling_us", COLUMN_WORST},
    [COL_NOTABLE] = {"notable", COLUMN_WORST},
};

static void combine(struct sample *sum, const struct sample *part, bool adds_gauges)
{
    sum->since = sum->until ? earlier(sum->since, part->since) : part->since;
    sum->until = later(sum->until, part->until);
    for (int column = 0; column < COL_COUNT; column++) {
        enum column_kind kind = sample_columns[column].kind;
        if (kind == COLUMN_SUM || (kind == COLUMN_GAUGE && adds_gauges))
            sum->values[column] += part->values[column];
        else
            sum->values[column] = larger(sum->values[column], part->values[column]);
    }
    for (int bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        sum->latency[bucket] += part->latency[bucket];
}

void sample_add(struct sample *sum, const struct sample *part)
{
    combine(sum, part, false);
}

void sample_add_worker(struct sample *sum, const struct sample *part)
{
    combine(sum, part, true);
}

uint64_t sample_latency(const struct sample *sample, double share)
{
    uint64_t count = 0;
    for (int bucket = 0; bucket < LATENCY_BUCKETS; bucket++)
        count += sample->latency[bucket];
    double above = (1 - share) * (double)count;
    for (unsigned bucket = LATENCY_BUCKETS; bucket-- > 0;)
        if ((above -= (double)sample->latency[bucket]) < 0)
            return histogram_floor(2 * bucket + 1) / NS_PER_US;
    return 0;
}

uint64_t sample_slow_requests(const struct sample *sample)
{
    uint64_t count = 0;
    for (int kind = 0; kind < FOR_CRAWLING; kind++)
        count += sample->values[COL_SLOW_REQUESTS + kind];
    return count;
}

uint64_t sample_busy(const struct sample *sample)
{
    uint64_t busy = 0;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        busy += sample->values[COL_PHASES + phase];
    return busy;
}
