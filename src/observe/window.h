/* One loop's figures over its last five minutes, kept as what changed in each second. */
#pragma once

#include "loop/meter/read.h"
#include "loop/task.h"

enum { WINDOW_SECONDS_MAX = 300 };

enum distribution {
    DIST_LAG, /* counts nanoseconds of wall time; the others count events */
    DIST_TIMER_LATENESS,
    DIST_POOL_WAIT,
    DIST_POOL_RUN,
    DIST_REQUEST,
    DIST_REQUEST_LOOP,
    DIST_REQUEST_POOL,
    DIST_REQUEST_DISK,
    DIST_REQUEST_SEND,
    DIST_REQUEST_CLIENT,
    DIST_REQUEST_HANDSHAKE,
    DIST_COUNT
};

/* Where each figure lies in a flat array, so that they are all subtracted and stored alike. */
enum {
    AT_ACCOUNTS = 0,
    AT_CALLBACKS = AT_ACCOUNTS + ACCOUNT_COUNT,
    AT_ITERATIONS = AT_CALLBACKS + PHASE_COUNT,
    AT_STALLS,
    AT_DISTRIBUTIONS,
    AT_LAG = AT_DISTRIBUTIONS + DIST_LAG * HISTOGRAM_BUCKETS,
    FIGURE_COUNT = AT_DISTRIBUTIONS + DIST_COUNT * HISTOGRAM_BUCKETS
};

/* What happened over some period. Fractions come from a second that lies partly inside it. */
struct window {
    double figures[FIGURE_COUNT];
};

/* The columns of /history, after one for each account. */
enum digest_column {
    DIGEST_LAG_P99 = ACCOUNT_COUNT,
    DIGEST_LAG_MAX,
    DIGEST_REQUEST_P99,
    DIGEST_REQUEST_MAX,
    DIGEST_POOL_WAIT_P99,
    DIGEST_POOL_RUN_P99,
    DIGEST_REQUESTS, /* counts from here on; before it, nanoseconds */
    DIGEST_CONNECTIONS,
    DIGEST_POOL_JOBS,
    DIGEST_POOL_QUEUED,
    DIGEST_POOL_RUNNING,
    DIGEST_COUNT
};

struct second {
    uint64_t duration;
    float digest[DIGEST_COUNT];
    size_t length;
    uint8_t changes[]; /* pairs of varints: how many figures to skip, and the growth of the next */
};

struct series {
    ph_loop *loop;
    uint64_t ticks;
    struct second *seconds[WINDOW_SECONDS_MAX]; /* NULL where memory ran out */
    uint64_t latest[FIGURE_COUNT];              /* since the loop was made; never falls */
    uint64_t ticked[FIGURE_COUNT];              /* the same, at the last tick */
};

/* Brings `latest` up to date. */
void series_refresh(struct series *series, uint64_t now);
/* Closes a second with `latest`. `scratch` is overwritten. */
void series_tick(struct series *series, struct window *scratch);
/* The second that ended `age` ticks before the last one, or NULL. */
const struct second *series_second(const struct series *series, uint64_t age);
/* Adds the `length` nanoseconds up to the last refresh, or as many of them as there were. */
void series_add_to(const struct series *series, uint64_t length, struct window *window);
void series_destroy(struct series *series);

uint64_t loop_connections(ph_loop *loop);

/* The time in all accounts. */
double window_duration(const struct window *window);
const double *window_buckets(const struct window *window, enum distribution distribution);
double window_count(const struct window *window, enum distribution distribution);
/* The least duration that `share` of the observations do not exceed; 0 when there are none. */
uint64_t window_quantile(const struct window *window, enum distribution distribution, double share);
