/* /stats and /history. */
#include "observe/observer.h"

#define DEFAULT_WINDOW (10 * NS_PER_S)

struct gauges {
    uint64_t connections;
    struct pool_load pool;
};

static uint64_t rounded(double value)
{
    return (uint64_t)(value + 0.5);
}

/* To four decimals; 0 rather than a division by zero. */
static void write_ratio(struct buffer *out, const char *prefix, double part, double whole)
{
    enum { SCALE = 10000 };
    format_decimal(out, prefix, whole > 0 ? rounded(part / whole * SCALE) : 0, SCALE);
}

static void write_quantiles(struct buffer *out, const char *prefix, const struct window *window,
                            enum distribution distribution)
{
    format_text(out, prefix);
    format_ms(out, "{\"p50\":", window_quantile(window, distribution, 0.5));
    format_ms(out, ",\"p75\":", window_quantile(window, distribution, 0.75));
    format_ms(out, ",\"p90\":", window_quantile(window, distribution, 0.9));
    format_ms(out, ",\"p99\":", window_quantile(window, distribution, 0.99));
    format_ms(out, ",\"p999\":", window_quantile(window, distribution, 0.999));
    format_ms(out, ",\"max\":", window_quantile(window, distribution, 1));
    format_text(out, "}");
}

static void write_loop(struct buffer *out, const struct window *window)
{
    const double *figures = window->figures;
    double duration = window_duration(window);
    double wait = figures[AT_ACCOUNTS + ACCOUNT_WAIT];
    write_ratio(out, "\"utilization\":", duration - wait, duration);
    format_count(out, ",\"iterations\":", rounded(figures[AT_ITERATIONS]));
    format_ms(out, ",\"wait_ms\":", rounded(wait));
    write_quantiles(out, ",\"lag_ms\":", window, DIST_LAG);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        format_string(out, phase ? "}," : ",\"phases\":{", ph_phase_name(phase));
        format_ms(out, ":{\"ms\":", rounded(figures[AT_ACCOUNTS + phase]));
        format_count(out, ",\"callbacks\":", rounded(figures[AT_CALLBACKS + phase]));
    }
    write_quantiles(out, "}},\"timer_lateness_ms\":", window, DIST_TIMER_LATENESS);
    format_count(out, ",\"stalls\":", rounded(figures[AT_STALLS]));
}

static void write_work(struct buffer *out, const struct window *window, const struct gauges *gauges,
                       double covered)
{
    format_count(out, ",\"connections\":", gauges->connections);
    format_count(out, ",\"pool\":{\"threads\":", gauges->pool.threads);
    format_count(out, ",\"queued\":", gauges->pool.queued);
    format_count(out, ",\"running\":", gauges->pool.running);
    format_count(out, ",\"jobs\":", rounded(window_count(window, DIST_POOL_RUN)));
    write_quantiles(out, ",\"wait_ms\":", window, DIST_POOL_WAIT);
    write_quantiles(out, ",\"run_ms\":", window, DIST_POOL_RUN);

    double requests = window_count(window, DIST_REQUEST);
    format_count(out, "},\"requests\":{\"count\":", rounded(requests));
    write_ratio(out, ",\"per_second\":", requests, covered / NS_PER_S);
    write_quantiles(out, ",\"duration_ms\":", window, DIST_REQUEST);
    write_quantiles(out, ",\"loop_wait_ms\":", window, DIST_REQUEST_LOOP);
    write_quantiles(out, ",\"pool_wait_ms\":", window, DIST_REQUEST_POOL);
    write_quantiles(out, ",\"disk_ms\":", window, DIST_REQUEST_DISK);
    write_quantiles(out, ",\"send_ms\":", window, DIST_REQUEST_SEND);
    write_quantiles(out, ",\"client_ms\":", window, DIST_REQUEST_CLIENT);
    write_quantiles(out, ",\"handshake_ms\":", window, DIST_REQUEST_HANDSHAKE);
    format_text(out, "}");
}

static void write_blocked(struct buffer *out, const struct meter *meter)
{
    uint64_t stuck_for = meter_stuck_for(meter);
    if (stuck_for < counter_get(&meter->stalls.threshold)) {
        format_text(out, ",\"blocked\":null");
        return;
    }
    unsigned account = meter->account;
    const char *callback = meter_running(meter);
    format_ms(out, ",\"blocked\":{\"ms\":", stuck_for);
    format_string(out, ",\"phase\":",
                  ph_phase_name(account == ACCOUNT_WAIT ? PH_PHASE_POLL : (ph_phase)account));
    format_string(out, ",\"callback\":", callback ? callback : STALL_IN_WAIT);
    format_text(out, "}");
}

static void write_worker(struct observer *observer, size_t id, uint64_t length, struct gauges *sum,
                         struct buffer *out)
{
    const struct series *series = &observer->workers[id];
    struct window *window = &observer->scratch;
    memset(window, 0, sizeof *window);
    series_add_to(series, length, window);
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        observer->total.figures[i] += window->figures[i];

    struct gauges gauges = {loop_connections(series->loop), loop_pool_load(series->loop)};
    sum->connections += gauges.connections;
    sum->pool.threads += gauges.pool.threads;
    sum->pool.queued += gauges.pool.queued;
    sum->pool.running += gauges.pool.running;

    format_count(out, id ? ",{\"id\":" : "{\"id\":", id);
    format_text(out, ",");
    write_loop(out, window);
    write_work(out, window, &gauges, window_duration(window));
    write_blocked(out, observer_meter(observer, id));
    format_text(out, "}");
}

static void write_daemon(const struct observer *observer, struct buffer *out)
{
    format_time(out, ",\"time\":", clock_read(CLOCK_REALTIME));
    format_time(out, ",\"start_time\":", observer->start_time);
    format_seconds(out, ",\"uptime_seconds\":", clock_now() - observer->started_at);
    format_string(out, ",\"version\":", PACKAGE_VERSION);
    format_ms(out, ",\"stall_threshold_ms\":", observer_threshold(observer));
    format_flag(out, ",\"ready\":", observer->ready);
    format_flag(out,
                ",\"healthy\":", observer_unhealthy_worker(observer) == observer->worker_count);
    format_text(out, ",\"routes\":[");
    for (size_t i = 0; i < observer->added_route_count; i++)
        format_string(out, i ? "," : "", observer->added_routes[i]);
    format_text(out, "]");
}

void report_stats(struct observer *observer, const struct query *query, struct buffer *out)
{
    uint64_t length = query->window ? query->window : DEFAULT_WINDOW;
    observer_refresh(observer);
    memset(&observer->total, 0, sizeof observer->total);
    format_seconds(out, "{\"window_seconds\":", length);
    write_daemon(observer, out);

    struct gauges sum = {0};
    format_text(out, ",\"workers\":[");
    for (size_t id = 0; id < observer->worker_count; id++)
        write_worker(observer, id, length, &sum, out);

    double covered = window_duration(&observer->total) / (double)observer->worker_count;
    format_seconds(out, "],\"covered_seconds\":", rounded(covered));
    format_text(out, ",\"total\":{");
    write_loop(out, &observer->total);
    write_work(out, &observer->total, &sum, covered);
    format_text(out, "}}\n");
}

static void write_column(struct buffer *out, const struct series *series, int column,
                         uint64_t count)
{
    format_text(out, ":[");
    for (uint64_t age = count; age-- > 0;) {
        const struct second *second = series_second(series, age);
        const char *comma = age + 1 < count ? "," : "";
        double value = second ? second->digest[column] : 0;
        if (column < DIGEST_REQUESTS)
            format_decimal(out, comma, rounded(value / NS_PER_US), NS_PER_MS / NS_PER_US);
        else
            format_count(out, comma, rounded(value));
    }
    format_text(out, "]");
}

static void write_columns(struct buffer *out, const struct series *series, uint64_t count)
{
    static const char *const names[DIGEST_COUNT] = {
        [ACCOUNT_WAIT] = "wait_ms",
        [DIGEST_LAG_P99] = "lag_p99_ms",
        [DIGEST_LAG_MAX] = "lag_max_ms",
        [DIGEST_REQUEST_P99] = "request_p99_ms",
        [DIGEST_REQUEST_MAX] = "request_max_ms",
        [DIGEST_POOL_WAIT_P99] = "pool_wait_p99_ms",
        [DIGEST_POOL_RUN_P99] = "pool_run_p99_ms",
        [DIGEST_REQUESTS] = "requests",
        [DIGEST_CONNECTIONS] = "connections",
        [DIGEST_POOL_JOBS] = "pool_jobs",
        [DIGEST_POOL_QUEUED] = "pool_queued",
        [DIGEST_POOL_RUNNING] = "pool_running",
    };
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        format_string(out, phase ? "," : ",\"phase_ms\":{", ph_phase_name(phase));
        write_column(out, series, phase, count);
    }
    format_text(out, "}");
    for (int column = PHASE_COUNT; column < DIGEST_COUNT; column++) {
        format_string(out, ",", names[column]);
        write_column(out, series, column, count);
    }
}

void report_history(struct observer *observer, const struct query *query, struct buffer *out)
{
    const struct series *first = &observer->workers[query->first_worker];
    uint64_t count = query->window ? query->window / NS_PER_S : WINDOW_SECONDS_MAX;
    int64_t now = wall_clock_ms();
    format_interval(out, "{", (struct interval){now - (int64_t)count * MS_PER_S, now + 1});
    format_string(out,
                  ",\"zone\":\"UTC\",\"coverage\":", count > first->ticks ? "partial" : "full");
    if (count > first->ticks)
        count = first->ticks;
    format_text(out, ",\"times\":[");
    for (uint64_t i = 0; i < count; i++) {
        uint64_t tick = first->ticks - count + i;
        format_count(out, i ? "," : "",
                     observer->tick_times[tick % WINDOW_SECONDS_MAX] / NS_PER_MS);
    }
    format_text(out, "],\"seconds\":[");
    for (uint64_t i = 0; i < count; i++) {
        const struct second *second = series_second(first, count - 1 - i);
        format_seconds(out, i ? "," : "", second ? second->duration : NS_PER_S);
    }
    format_text(out, "],\"workers\":[");
    for (size_t id = query->first_worker; id < query->end_worker; id++) {
        format_count(out, id > query->first_worker ? ",{\"id\":" : "{\"id\":", id);
        write_columns(out, &observer->workers[id], count);
        format_text(out, "}");
    }
    format_text(out, "]}\n");
}
