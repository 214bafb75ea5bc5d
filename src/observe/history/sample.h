/* A sample is what the server did over a stretch of time: a second, or seconds added up. */
#pragma once

#include "loop/meter/meter.h"

/* The history's times are milliseconds since 1970, and its durations are microseconds. */
#define MS_PER_S INT64_C(1000)
#define MS_PER_MINUTE (60 * MS_PER_S)
#define MS_PER_HOUR (60 * MS_PER_MINUTE)
#define MS_PER_DAY (24 * MS_PER_HOUR)
#define US_PER_MS UINT64_C(1000)
#define US_PER_S UINT64_C(1000000)

static inline int64_t wall_clock_ms(void)
{
    return (int64_t)(clock_read(CLOCK_REALTIME) / NS_PER_MS);
}

static inline int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t later(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

/* Those before WHY_DOWN have a column for the slow time that went to them. */
enum why_cause {
    WHY_CALLBACK,
    WHY_BLOCKED,
    WHY_STOPPED,
    WHY_THROTTLED,
    WHY_DESCHEDULED,
    WHY_OVERLOAD,
    WHY_HANDSHAKES,
    WHY_ACCEPT_QUEUE,
    WHY_DISK,
    WHY_SLOW_CLIENTS,
    WHY_UNKNOWN,
    WHY_DOWN,
    WHY_NONE,
    WHY_COUNT
};

extern const char *const why_cause_names[WHY_COUNT];

/* What a slow request was mostly waiting for. */
enum waited_for { FOR_LOOP, FOR_DISK, FOR_HANDLER, FOR_CLIENT, FOR_CRAWLING, FOR_COUNT };

extern const char *const waited_for_names[FOR_COUNT];

/* docs/history.md describes each. */
enum column {
    COL_PHASES,
    COL_WAIT = COL_PHASES + PHASE_COUNT,
    COL_LAG_P99,
    COL_LAG_MAX,
    COL_REQUEST_P50,
    COL_REQUEST_P99,
    COL_REQUEST_MAX,
    COL_POOL_WAIT_P99,
    COL_POOL_RUN_P99,
    COL_REQUESTS,
    COL_STATUS_2XX,
    COL_STATUS_3XX,
    COL_STATUS_4XX,
    COL_STATUS_5XX,
    COL_STATUS_503,
    COL_CONNECTIONS,
    COL_ACCEPTED,
    COL_HANDSHAKES,
    COL_HANDSHAKE_WORK,
    COL_CACHE_HITS,
    COL_CACHE_MISSES,
    COL_POOL_JOBS,
    COL_POOL_QUEUED,
    COL_POOL_RUNNING,
    COL_DISK_THREADS,
    COL_STAGE_HANDSHAKE,
    COL_STAGE_LOOP,
    COL_STAGE_POOL,
    COL_STAGE_DISK,
    COL_STAGE_SEND,
    COL_STAGE_CLIENT,
    COL_STALLS,
    COL_STALLED,
    COL_CPU,
    COL_RUN_QUEUE,
    COL_BUSIEST,
    COL_THROTTLED,
    COL_CPU_QUOTA,
    COL_FROZEN,
    COL_MAJOR_FAULTS,
    COL_COMPRESSION,
    COL_LISTEN_QUEUE,
    COL_LISTEN_LIMIT,
    COL_LISTEN_DROPS,
    COL_CRAWLING,
    COL_SLOW_POOL,
    COL_SLOW_TIME,                                /* one for each cause */
    COL_SLOW_REQUESTS = COL_SLOW_TIME + WHY_DOWN, /* one for each waited_for */
    COL_LONGEST = COL_SLOW_REQUESTS + FOR_COUNT,  /* likewise */
    COL_NOTABLE = COL_LONGEST + FOR_COUNT,
    COL_COUNT
};

/* The values of COL_NOTABLE. */
enum notability { QUIET, NEAR_TROUBLE, TROUBLED };

enum column_kind {
    COLUMN_SUM,
    COLUMN_GAUGE, /* added up over workers; its greatest over time */
    COLUMN_WORST,
};

extern const struct column_info {
    const char *name;
    enum column_kind kind;
} sample_columns[COL_COUNT];

/* Request durations, in eight buckets per doubling. */
enum { LATENCY_BUCKETS = HISTOGRAM_BUCKETS / 2, ALL_WORKERS = -1 };

/* All zeros is empty. */
struct sample {
    int64_t since, until;
    uint64_t values[COL_COUNT];
    uint64_t latency[LATENCY_BUCKETS];
};

/* Adds what came at another time. */
void sample_add(struct sample *sum, const struct sample *part);
/* Adds what another worker did at the same time. */
void sample_add_worker(struct sample *sum, const struct sample *part);
/* The duration that `share` of the requests did not exceed, within 6%; 0 without requests. */
uint64_t sample_latency(const struct sample *sample, double share);
/* Not counting downloads that only crawled. */
uint64_t sample_slow_requests(const struct sample *sample);
uint64_t sample_busy(const struct sample *sample);
