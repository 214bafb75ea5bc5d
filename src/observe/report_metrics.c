/* /metrics, in Prometheus's text format. */
#include "http/server.h"
#include "observe/observer.h"

/* Bounds are powers of two in nanoseconds, and so edges of the meter's buckets: every count is
 * exact, and the same bounds on every machine let histograms be added. */
enum { DOUBLING = 1 << HISTOGRAM_STEP_BITS, LEAST_BOUND_BITS = 14, GREATEST_BOUND_BITS = 36 };
enum { TABLES_MAX = 32 };

/* Writes the samples of one family. */
struct writer {
    struct buffer *out;
    const char *name;
    struct buffer labels; /* of the next sample; each ends in a comma */
};

static void begin_family(struct writer *writer, const char *name, const char *type,
                         const char *help)
{
    writer->name = name;
    format_family(writer->out, name, type, help);
}

static void label_worker(struct writer *writer, size_t worker)
{
    writer->labels.length = 0;
    format_count(&writer->labels, "worker=\"", worker);
    format_text(&writer->labels, "\",");
}

static void add_label(struct writer *writer, const char *prefix, const char *value)
{
    format_string(&writer->labels, prefix, value);
    format_text(&writer->labels, ",");
}

static void write_value(struct writer *writer, const char *suffix, uint64_t value, uint64_t unit)
{
    struct span labels = buffer_span(&writer->labels);
    format_text(writer->out, writer->name);
    format_text(writer->out, suffix);
    if (labels.length) {
        format_text(writer->out, "{");
        buffer_append(writer->out, (struct span){labels.data, labels.length - 1});
    }
    format_decimal(writer->out, labels.length ? "} " : " ", value, unit);
    format_text(writer->out, "\n");
}

/* UINT64_MAX stands for infinity. */
static void write_bucket(struct writer *writer, uint64_t bound, uint64_t count)
{
    size_t before = writer->labels.length;
    if (bound == UINT64_MAX)
        format_text(&writer->labels, "le=\"+Inf");
    else
        format_seconds(&writer->labels, "le=\"", bound);
    format_text(&writer->labels, "\",");
    write_value(writer, "_bucket", count, 1);
    writer->labels.length = before;
}

/* A bound every `stride` buckets; `weight` in a bucket makes one observation. */
static void write_buckets(struct writer *writer, const uint64_t *buckets, unsigned stride,
                          uint64_t weight)
{
    unsigned bound = histogram_bucket(UINT64_C(1) << LEAST_BOUND_BITS);
    uint64_t below = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; below += buckets[bucket++]) {
        if (bucket != bound || histogram_floor(bound) > UINT64_C(1) << GREATEST_BOUND_BITS)
            continue;
        write_bucket(writer, histogram_floor(bound), below / weight);
        bound += stride;
    }
    write_bucket(writer, UINT64_MAX, below / weight);
    write_value(writer, "_count", below / weight, 1);
}

static void write_histogram(struct writer *writer, const struct histogram *histogram,
                            unsigned stride)
{
    uint64_t buckets[HISTOGRAM_BUCKETS];
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        buckets[i] = counter_get(&histogram->buckets[i]);
    write_buckets(writer, buckets, stride, 1);
    write_value(writer, "_sum", counter_get(&histogram->sum), NS_PER_S);
}

/* Each of these writes one worker's samples of one family; `variant` picks among its like. */
typedef void samples_fn(struct writer *writer, const struct series *series, int variant);

enum { COUNTS, SECONDS };

static void write_latest(struct writer *writer, const struct series *series, int at)
{
    write_value(writer, "", series->latest[at], at < AT_CALLBACKS ? NS_PER_S : 1);
}

static void write_phases(struct writer *writer, const struct series *series, int at)
{
    size_t before = writer->labels.length;
    for (int phase = 0; phase < PHASE_COUNT; phase++, writer->labels.length = before) {
        add_label(writer, "phase=", ph_phase_name(phase));
        if (at == AT_DISTRIBUTIONS)
            write_histogram(writer, &loop_meter(series->loop)->passes[phase], 2 * DOUBLING);
        else
            write_latest(writer, series, at + phase);
    }
}

static void write_callbacks(struct writer *writer, const struct series *series, int variant)
{
    const struct meter *meter = loop_meter(series->loop);
    size_t before = writer->labels.length;
    for (size_t i = 0; i < meter->name_count; i++, writer->labels.length = before) {
        const struct callback_figures *named = &meter->names[i];
        if (!counter_get(&named->calls))
            continue;
        add_label(writer, "phase=", ph_phase_name(named->phase));
        add_label(writer, "callback=", named->name);
        write_value(writer, "", counter_get(variant == SECONDS ? &named->ns : &named->calls),
                    variant == SECONDS ? NS_PER_S : 1);
    }
}

static void write_stalls(struct writer *writer, const struct series *series, int variant)
{
    const struct stall_watch *stalls = &loop_meter(series->loop)->stalls;
    size_t before = writer->labels.length;
    const counter *figures = variant == SECONDS ? stalls->ns : stalls->count;
    for (enum stall_cause cause = 0; cause < CAUSE_COUNT; cause++, writer->labels.length = before) {
        if (cause != broad_cause(cause))
            continue;
        uint64_t sum = 0;
        for (enum stall_cause part = 0; part < CAUSE_COUNT; part++)
            sum += broad_cause(part) == cause ? counter_get(&figures[part]) : 0;
        add_label(writer, "cause=", stall_cause_name(cause));
        write_value(writer, "", sum, variant == SECONDS ? NS_PER_S : 1);
    }
}

static void write_lag(struct writer *writer, const struct series *series, int at)
{
    const uint64_t *buckets = &series->latest[at];
    double sum_us = 0;
    for (unsigned bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        sum_us +=
            (double)buckets[bucket] / NS_PER_US * (double)histogram_middle(bucket) / NS_PER_US;
    write_bucket(writer, 0, buckets[0] / NS_PER_US);
    write_buckets(writer, buckets, DOUBLING / 2, NS_PER_US);
    /* In milliseconds, so that an hour's stall cannot overflow it. */
    write_value(writer, "_sum", (uint64_t)(sum_us / 1000), NS_PER_S / NS_PER_MS);
}

static void write_operations(struct writer *writer, const struct series *series, int distribution)
{
    const struct operation_figures *operation;
    size_t before = writer->labels.length;
    for (size_t i = 0; (operation = meter_operation(loop_meter(series->loop), i)); i++) {
        add_label(writer, "operation=", operation->name);
        write_histogram(writer, distribution == DIST_POOL_WAIT ? &operation->wait : &operation->run,
                        DOUBLING);
        writer->labels.length = before;
    }
}

enum { BLOCKED, TIMER_LATENESS, POOL_THREADS, POOL_RUNNING, POOL_QUEUED };

static void write_single(struct writer *writer, const struct series *series, int which)
{
    const struct meter *meter = loop_meter(series->loop);
    struct pool_load pool = loop_pool_load(series->loop);
    if (which == BLOCKED) {
        uint64_t stuck_for = meter_stuck_for(meter);
        bool stalled = stuck_for >= counter_get(&meter->stalls.threshold);
        write_value(writer, "", stalled ? stuck_for : 0, NS_PER_S);
    } else if (which == TIMER_LATENESS) {
        write_histogram(writer, &meter->timer_lateness, DOUBLING);
    } else {
        uint64_t gauges[] = {pool.threads, pool.running, pool.queued};
        write_value(writer, "", gauges[which - POOL_THREADS], 1);
    }
}

static const struct {
    const char *name, *type;
    samples_fn *write;
    int variant;
    const char *help;
} loop_families[] = {
    {"phased_loop_iterations_total", "counter", write_latest, AT_ITERATIONS,
     "Iterations of the loop."},
    {"phased_loop_wait_seconds_total", "counter", write_latest, AT_ACCOUNTS + ACCOUNT_WAIT,
     "Time asleep in the kernel, waiting for events."},
    {"phased_loop_blocked_seconds", "gauge", write_single, BLOCKED,
     "How long the stall in progress has lasted, or 0."},
    {"phased_loop_lag_seconds", "histogram", write_lag, AT_LAG,
     "How long an event would wait for the loop, observed at every microsecond of wall time."},
    {"phased_phase_seconds_total", "counter", write_phases, AT_ACCOUNTS,
     "Busy time. With the wait, the phases add up to wall time."},
    {"phased_phase_callbacks_total", "counter", write_phases, AT_CALLBACKS, "Callbacks run."},
    {"phased_phase_duration_seconds", "histogram", write_phases, AT_DISTRIBUTIONS,
     "A phase's own time in each pass that ran a callback."},
    {"phased_callback_seconds_total", "counter", write_callbacks, SECONDS,
     "Time in the callbacks of each name."},
    {"phased_callback_calls_total", "counter", write_callbacks, COUNTS,
     "Callbacks of each name run."},
    {"phased_timer_lateness_seconds", "histogram", write_single, TIMER_LATENESS,
     "From a timer's deadline until its callback began."},
    {"phased_stalls_total", "counter", write_stalls, COUNTS,
     "Times that the loop was kept from its events for the stall threshold or longer."},
    {"phased_stall_seconds_total", "counter", write_stalls, SECONDS, "Time in those stalls."},
    {"phased_pool_wait_seconds", "histogram", write_operations, DIST_POOL_WAIT,
     "Time that a job waited for a pool thread."},
    {"phased_pool_run_seconds", "histogram", write_operations, DIST_POOL_RUN,
     "Time that a job ran on its pool thread."},
    {"phased_pool_threads", "gauge", write_single, POOL_THREADS,
     "Threads that the pool may grow to."},
    {"phased_pool_running_jobs", "gauge", write_single, POOL_RUNNING,
     "Unfinished jobs that have a thread."},
    {"phased_pool_queued_jobs", "gauge", write_single, POOL_QUEUED,
     "Unfinished jobs beyond the number of threads."},
};

static void write_statuses(struct writer *writer, const counter *counts)
{
    size_t before = writer->labels.length;
    for (unsigned status = 0; status < STATUS_CODE_LIMIT; status++) {
        if (!counter_get(&counts[status]) && status != 200)
            continue;
        format_count(&writer->labels, "code=\"", status);
        format_text(&writer->labels, "\",");
        write_value(writer, "", counter_get(&counts[status]), 1);
        writer->labels.length = before;
    }
}

static void begin_row(struct writer *writer, const struct figure *row)
{
    static const char *const types[] = {[FIGURE_COUNTER] = "counter",
                                        [FIGURE_GAUGE] = "gauge",
                                        [FIGURE_HISTOGRAM] = "histogram",
                                        [FIGURE_ARRAY] = "counter"};
    if (strcmp(row->name, writer->name) != 0)
        begin_family(writer, row->name, types[row->kind], row->help);
}

static void write_row(struct writer *writer, const struct figure *row, const void *figures)
{
    const void *figure = (const char *)figures + row->offset;
    if (row->labels) {
        format_text(&writer->labels, row->labels);
        format_text(&writer->labels, ",");
    }
    if (row->kind == FIGURE_HISTOGRAM)
        write_histogram(writer, figure, DOUBLING);
    else if (row->kind == FIGURE_ARRAY)
        write_statuses(writer, figure);
    else
        write_value(writer, "", counter_get(figure), 1);
}

static void write_loop_table(struct writer *writer, const struct observer *observer,
                             const struct figure_table *table)
{
    for (const struct figure *row = table->rows; row < table->rows + table->row_count; row++) {
        begin_row(writer, row);
        for (size_t worker = 0; worker < observer->worker_count; worker++) {
            const void *figures = meter_find_figures(observer_meter(observer, worker), table);
            label_worker(writer, worker);
            if (figures)
                write_row(writer, row, figures);
        }
    }
}

/* Every table that any loop keeps, once. */
static void write_loop_tables(struct writer *writer, const struct observer *observer)
{
    const struct figure_table *written[TABLES_MAX];
    size_t count = 0;
    for (size_t worker = 0; worker < observer->worker_count; worker++) {
        const struct figure_block *block = observer_meter(observer, worker)->blocks;
        for (; block && count < TABLES_MAX; block = block->next) {
            size_t i = 0;
            while (i < count && written[i] != block->table)
                i++;
            if (i < count)
                continue;
            written[count++] = block->table;
            write_loop_table(writer, observer, block->table);
        }
    }
}

void report_metrics(struct observer *observer, const struct query *query, struct buffer *out)
{
    (void)query;
    struct writer writer = {.out = out};
    observer_refresh(observer);
    for (size_t i = 0; i < COUNT_OF(loop_families); i++) {
        begin_family(&writer, loop_families[i].name, loop_families[i].type, loop_families[i].help);
        for (size_t worker = 0; worker < observer->worker_count; worker++) {
            label_worker(&writer, worker);
            loop_families[i].write(&writer, &observer->workers[worker], loop_families[i].variant);
        }
    }
    write_loop_tables(&writer, observer);
    if (observer->write_more_metrics)
        observer->write_more_metrics(out, observer->more_metrics_arg);
    report_outside(observer, out);
    report_process(observer, out);
    out->failed |= writer.labels.failed;
    buffer_free(&writer.labels);
}
