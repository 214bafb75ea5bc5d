/* What the admin thread knows about its loops, and the reports that it writes from that. */
#pragma once

#include "observe/query.h"
#include "observe/recent_stalls.h"
#include "observe/sampler.h"

enum { ADDED_ROUTES_MAX = 8 };

struct observer {
    struct series *workers;
    size_t worker_count;
    uint64_t start_time, started_at; /* by the wall clock and by the monotonic one */
    atomic_bool ready;
    counter unhealthy_after;

    const char *added_routes[ADDED_ROUTES_MAX];
    size_t added_route_count;
    void (*write_more_metrics)(struct buffer *out, void *arg);
    void *more_metrics_arg;

    uint64_t tick_times[WINDOW_SECONDS_MAX]; /* since the epoch; indexed as a series' seconds */
    struct window scratch, total;
    struct system_view *system;
    struct history *history;
    struct sampler *sampler;
    struct recent_stalls stalls;
};

static inline struct meter *observer_meter(const struct observer *observer, size_t worker)
{
    return loop_meter(observer->workers[worker].loop);
}

static inline uint64_t observer_threshold(const struct observer *observer)
{
    return counter_get(&observer_meter(observer, 0)->stalls.threshold);
}

/* `observer` is all zeros, and `own_loop` is the admin's. Returns 0 or -errno; destroy it either
 * way, once that loop has ended. */
int observer_init(struct observer *observer, ph_loop *own_loop, ph_loop *const *loops,
                  size_t count);
/* Lets go of the workers' loops. */
void observer_detach(struct observer *observer);
void observer_destroy(struct observer *observer);
/* Reads every worker's figures. */
void observer_refresh(struct observer *observer);
/* Call once a second. */
void observer_tick(struct observer *observer);
/* Brings the history up to date, unless its last sample is younger than `least_age`. */
void observer_sample(struct observer *observer, uint64_t least_age);
/* Takes the workers' queued stalls, then as recent_stalls_settle. */
bool observer_collect_stalls(struct observer *observer, uint64_t now);
/* Sums all workers into `total`. */
void observer_total(struct observer *observer, uint64_t length);
/* The first worker that has been stuck for too long, or worker_count. */
size_t observer_unhealthy_worker(const struct observer *observer);

/* A report appends its text. A stall that the query names must exist. */
typedef void report_fn(struct observer *observer, const struct query *query, struct buffer *out);
report_fn report_metrics, report_stats, report_history, report_trace;
/* /trace for a stall that is no longer among the recent ones. */
answer_fn answer_trace;

/* The series of the kernel's view, and of the history and the compressor. */
void report_outside(struct observer *observer, struct buffer *out);
/* The standard process_ series, and the build's. */
void report_process(const struct observer *observer, struct buffer *out);
