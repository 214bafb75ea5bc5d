#include "observe/history/chart.h"

#include "base/format.h"
#include "observe/history/coverage.h"
#include "observe/history/samples.h"

#include <errno.h>
#include <stdlib.h>

enum { DEFAULT_POINTS = 300, SLOW_REQUESTS = COL_COUNT };

static const struct {
    const char *name;
    int column;
    uint64_t unit;
} series[] = {
    {"wait_ms", COL_WAIT, US_PER_MS},
    {"lag_p99_ms", COL_LAG_P99, US_PER_MS},
    {"lag_max_ms", COL_LAG_MAX, US_PER_MS},
    {"requests", COL_REQUESTS, 1},
    {"request_p50_ms", COL_REQUEST_P50, US_PER_MS},
    {"request_p99_ms", COL_REQUEST_P99, US_PER_MS},
    {"request_max_ms", COL_REQUEST_MAX, US_PER_MS},
    {"status_2xx", COL_STATUS_2XX, 1},
    {"status_3xx", COL_STATUS_3XX, 1},
    {"status_4xx", COL_STATUS_4XX, 1},
    {"status_5xx", COL_STATUS_5XX, 1},
    {"slow_requests", SLOW_REQUESTS, 1},
    {"connections", COL_CONNECTIONS, 1},
    {"handshakes", COL_HANDSHAKES, 1},
    {"cache_hits", COL_CACHE_HITS, 1},
    {"cache_misses", COL_CACHE_MISSES, 1},
    {"pool_jobs", COL_POOL_JOBS, 1},
    {"pool_queued", COL_POOL_QUEUED, 1},
    {"pool_running", COL_POOL_RUNNING, 1},
    {"pool_wait_p99_ms", COL_POOL_WAIT_P99, US_PER_MS},
    {"pool_run_p99_ms", COL_POOL_RUN_P99, US_PER_MS},
    {"stalls", COL_STALLS, 1},
    {"throttled_ms", COL_THROTTLED, US_PER_MS},
    {"run_queue_ms", COL_RUN_QUEUE, US_PER_MS},
    {"listen_drops", COL_LISTEN_DROPS, 1},
};

struct point {
    struct interval covered; /* empty if nothing was recorded */
    uint64_t values[COL_COUNT + 1];
};

struct chart {
    struct sample_reader reader;
    int64_t origin, width;
    size_t count;
    struct point *points, *open; /* `current` adds up the open one */
    struct sample current, whole;
};

/* A minute or an hour runs a little past its end, so a sample belongs where its middle is. */
static struct point *point_of(const struct chart *chart, const struct sample *sample)
{
    int64_t index = later(((sample->since + sample->until) / 2 - chart->origin) / chart->width, 0);
    return &chart->points[earlier(index, (int64_t)chart->count - 1)];
}

static void close_point(struct chart *chart)
{
    struct point *point = chart->open;
    if (!point)
        return;
    chart->open = NULL;
    point->covered = (struct interval){chart->current.since, chart->current.until};
    memcpy(point->values, chart->current.values, sizeof chart->current.values);
    point->values[SLOW_REQUESTS] = sample_slow_requests(&chart->current);
    sample_add(&chart->whole, &chart->current);
    chart->current = (struct sample){0};
}

static void add_sample(struct sample_reader *reader, enum step step, const struct sample *sample)
{
    (void)step;
    struct chart *chart = container_of(reader, struct chart, reader);
    struct point *point = point_of(chart, sample);
    if (!chart->open || point > chart->open) {
        close_point(chart);
        chart->open = point;
    }
    sample_add(&chart->current, sample);
}

static void read_chart(struct chart *chart, int worker, enum step step, struct interval period)
{
    memset(chart->points, 0, chart->count * sizeof *chart->points);
    chart->whole = (struct sample){0};
    chart->reader.worker = worker;
    samples_read(&chart->reader, step, period.since, period.until);
    close_point(chart);
}

/* Writes the points that `shown` has something for. */
static void write_column(struct buffer *out, const struct chart *chart, const struct point *shown,
                         int column, uint64_t unit)
{
    const char *comma = "";
    format_text(out, ":[");
    for (size_t i = 0; i < chart->count; i++) {
        if (!shown[i].covered.until)
            continue;
        format_decimal(out, comma, chart->points[i].values[column], unit);
        comma = ",";
    }
    format_text(out, "]");
}

static void write_columns(struct buffer *out, const struct chart *chart, const struct point *shown)
{
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        format_string(out, phase ? "," : "\"phase_ms\":{", ph_phase_name(phase));
        write_column(out, chart, shown, COL_PHASES + phase, US_PER_MS);
    }
    format_text(out, "}");
    for (size_t i = 0; i < COUNT_OF(series); i++) {
        format_string(out, ",", series[i].name);
        write_column(out, chart, shown, series[i].column, series[i].unit);
    }
    format_text(out, "}");
}

static void write_times(struct buffer *out, const struct chart *chart, const struct point *shown)
{
    for (int is_length = 0; is_length < 2; is_length++) {
        const char *comma = "";
        format_text(out, is_length ? "],\"seconds\":[" : ",\"times\":[");
        for (size_t i = 0; i < chart->count; i++) {
            struct interval covered = shown[i].covered;
            if (!covered.until)
                continue;
            format_decimal(
                out, comma,
                (uint64_t)(is_length ? later(interval_length(covered), 0) : covered.until),
                is_length ? MS_PER_S : 1);
            comma = ",";
        }
    }
    format_decimal(out, "],\"step_seconds\":", (uint64_t)chart->width, MS_PER_S);
}

static void write_summary(struct buffer *out, const struct sample *whole)
{
    enum { SCALE = 10000 };
    const uint64_t *values = whole->values;
    double busy = (double)sample_busy(whole);
    uint64_t p99 = sample_latency(whole, 0.99);
    format_count(out, ",\"summary\":{\"requests\":", values[COL_REQUESTS]);
    format_decimal(out, ",\"request_p99_ms\":", p99, US_PER_MS);
    format_decimal(out, ",\"lag_p99_ms\":", values[COL_LAG_P99], US_PER_MS);
    format_decimal(out, ",\"lag_max_ms\":", values[COL_LAG_MAX], US_PER_MS);
    format_decimal(out, ",\"utilization\":",
                   (uint64_t)(SCALE * busy / (busy + (double)values[COL_WAIT] + 1)), SCALE);
    format_count(out, ",\"stalls\":", values[COL_STALLS]);
    format_text(out, "}");
}

/* A whole number of the coarsest samples that give about that many points. */
static enum step choose_width(struct chart *chart, struct interval period, int64_t points,
                              bool by_worker)
{
    int64_t width = (interval_length(period) - 2) / points + 1;
    enum step step = STEP_SECOND;
    if (width >= MS_PER_HOUR)
        step = STEP_HOUR;
    else if (width > MS_PER_MINUTE / 2 || by_worker)
        step = STEP_MINUTE;
    int64_t unit = step * MS_PER_S;
    chart->width = (width + unit - 1) / unit * unit;
    chart->origin = period.since - period.since % chart->width;
    chart->count = (size_t)((period.until - chart->origin) / chart->width + 1);
    return step;
}

int answer_history(struct database *db, const struct history_question *question, struct buffer *out)
{
    struct interval period = question_interval(question, 5 * MS_PER_MINUTE);
    bool by_worker = question->worker != ALL_WORKERS && question->worker_count > 1;
    struct chart chart = {.reader = {.db = db, .visit = add_sample}};
    enum step step = choose_width(&chart, period,
                                  question->points ? question->points : DEFAULT_POINTS, by_worker);
    struct point *totals = calloc(2 * chart.count, sizeof *totals);
    if (!totals)
        return -ENOMEM;
    struct coverage coverage;
    coverage_read(db, period, question->now, &coverage);
    coverage_begin_answer(db, &coverage, period, out);

    struct point *shown = by_worker ? totals + chart.count : totals;
    chart.points = totals;
    read_chart(&chart, ALL_WORKERS, step, period);
    if (by_worker) {
        chart.points = shown;
        read_chart(&chart, question->worker, step, period);
    }
    write_times(out, &chart, shown);
    write_summary(out, &chart.whole);
    chart.points = totals;
    format_text(out, ",\"total\":{");
    write_columns(out, &chart, shown);

    /* A reader that adds up `workers` gets the right sum. One that asks for points knows `total`.
     */
    bool is_one_worker = by_worker || question->worker_count == 1;
    chart.points = shown;
    format_text(out, ",\"workers\":[");
    if (is_one_worker)
        buffer_printf(out, "{\"id\":%d,", by_worker ? question->worker : 0);
    else if (!question->points)
        format_text(out, "{\"id\":null,");
    if (is_one_worker || !question->points)
        write_columns(out, &chart, shown);
    format_text(out, "]}\n");
    free(totals);
    return 0;
}
