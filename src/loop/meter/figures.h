/* Figures that one thread writes and any thread reads, without locks or locked instructions. */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

typedef _Atomic uint64_t counter;

static inline uint64_t counter_get(const counter *figure)
{
    return atomic_load_explicit(figure, memory_order_relaxed);
}

static inline void counter_set(counter *figure, uint64_t value)
{
    atomic_store_explicit(figure, value, memory_order_relaxed);
}

static inline void counter_add(counter *figure, uint64_t amount)
{
    counter_set(figure, counter_get(figure) + amount);
}

static inline void counter_subtract(counter *figure, uint64_t amount)
{
    counter_set(figure, counter_get(figure) - amount);
}

/* Durations in nanoseconds, in 16 buckets per doubling, up to 2^42 (73 minutes). */
enum { HISTOGRAM_STEP_BITS = 4, HISTOGRAM_BUCKETS = (42 - 3) << HISTOGRAM_STEP_BITS };

struct histogram {
    counter sum;
    counter buckets[HISTOGRAM_BUCKETS];
};

static inline unsigned histogram_bucket(uint64_t ns)
{
    unsigned shift = 63 - HISTOGRAM_STEP_BITS - __builtin_clzll(ns | 1U << HISTOGRAM_STEP_BITS);
    unsigned bucket = (shift << HISTOGRAM_STEP_BITS) + (unsigned)(ns >> shift);
    return bucket < HISTOGRAM_BUCKETS ? bucket : HISTOGRAM_BUCKETS - 1;
}

/* The least duration that falls in the bucket. */
static inline uint64_t histogram_floor(unsigned bucket)
{
    unsigned doublings = bucket >> HISTOGRAM_STEP_BITS;
    unsigned shift = doublings ? doublings - 1 : 0;
    return (uint64_t)(bucket - (shift << HISTOGRAM_STEP_BITS)) << shift;
}

/* Within 1/32 of every duration in the bucket. */
static inline uint64_t histogram_middle(unsigned bucket)
{
    return (histogram_floor(bucket) + histogram_floor(bucket + 1)) / 2;
}

/* Records `count` observations of `ns`. */
static inline void histogram_add(struct histogram *histogram, uint64_t ns, uint64_t count)
{
    counter_add(&histogram->buckets[histogram_bucket(ns)], count);
    counter_add(&histogram->sum, ns * count);
}

enum figure_kind {
    FIGURE_COUNTER,
    FIGURE_GAUGE,
    FIGURE_HISTOGRAM, /* a struct histogram, shown in seconds */
    FIGURE_ARRAY,     /* counters, which the report labels by their index */
};

/* One series on /metrics. Rows of one name are adjacent, and only the first needs help. */
struct figure {
    const char *name;
    const char *labels; /* such as reason="idle", or NULL; `worker` is added */
    enum figure_kind kind;
    size_t offset;
    const char *help;
};

/* Describes a structure of figures that a module keeps per loop. */
struct figure_table {
    const struct figure *rows;
    size_t row_count;
    size_t size;
};

struct meter;

/* The loop's instance of the table's structure, zeroed on first use and freed with the loop.
 * For the loop's thread. Returns NULL without memory. */
void *meter_figures(struct meter *meter, const struct figure_table *table);
