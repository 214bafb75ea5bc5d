#include "observe/window.h"

#include "http/server.h"
#include "observe/history/varint.h"

#include <stdlib.h>

static size_t start_of(enum distribution distribution)
{
    return AT_DISTRIBUTIONS + (size_t)distribution * HISTOGRAM_BUCKETS;
}

/* Writing only what grew also leaves the pages of unused buckets out of resident memory. */
static void raise_to(uint64_t *kept, const uint64_t *read, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (read[i] > kept[i])
            kept[i] = read[i];
}

static void add_buckets(uint64_t *buckets, const struct histogram *histogram)
{
    for (size_t i = 0; i < HISTOGRAM_BUCKETS; i++)
        buckets[i] += counter_get(&histogram->buckets[i]);
}

static void refresh_histogram(struct series *series, enum distribution distribution,
                              const struct histogram *histogram)
{
    uint64_t buckets[HISTOGRAM_BUCKETS] = {0};
    add_buckets(buckets, histogram);
    raise_to(&series->latest[start_of(distribution)], buckets, HISTOGRAM_BUCKETS);
}

static void refresh_pool(struct series *series, const struct meter *meter)
{
    uint64_t wait[HISTOGRAM_BUCKETS] = {0};
    uint64_t run[HISTOGRAM_BUCKETS] = {0};
    const struct operation_figures *operation;
    for (size_t i = 0; (operation = meter_operation(meter, i)); i++) {
        add_buckets(wait, &operation->wait);
        add_buckets(run, &operation->run);
    }
    raise_to(&series->latest[start_of(DIST_POOL_WAIT)], wait, HISTOGRAM_BUCKETS);
    raise_to(&series->latest[start_of(DIST_POOL_RUN)], run, HISTOGRAM_BUCKETS);
}

void series_refresh(struct series *series, uint64_t now)
{
    const struct meter *meter = loop_meter(series->loop);
    uint64_t read[AT_LAG + HISTOGRAM_BUCKETS] = {0};
    meter_read_accounts(meter, now, &read[AT_ACCOUNTS]);
    meter_read_lag(meter, now, &read[AT_LAG]);
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        read[AT_CALLBACKS + phase] = counter_get(&meter->callbacks[phase]);
    read[AT_ITERATIONS] = counter_get(&meter->iterations);
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        read[AT_STALLS] += counter_get(&meter->stalls.count[cause]);
    raise_to(series->latest, read, COUNT_OF(read));

    refresh_histogram(series, DIST_TIMER_LATENESS, &meter->timer_lateness);
    refresh_pool(series, meter);
    const struct http_figures *http = meter_find_figures(meter, &http_figure_table);
    if (!http)
        return;
    refresh_histogram(series, DIST_REQUEST, &http->duration);
    refresh_histogram(series, DIST_REQUEST_LOOP, &http->loop_wait);
    refresh_histogram(series, DIST_REQUEST_POOL, &http->pool_wait);
    refresh_histogram(series, DIST_REQUEST_DISK, &http->disk_time);
    refresh_histogram(series, DIST_REQUEST_SEND, &http->send_time);
    refresh_histogram(series, DIST_REQUEST_CLIENT, &http->client_wait);
    refresh_histogram(series, DIST_REQUEST_HANDSHAKE, &http->handshake_time);
}

uint64_t loop_connections(ph_loop *loop)
{
    const struct http_figures *http = meter_find_figures(loop_meter(loop), &http_figure_table);
    return http ? counter_get(&http->connections) : 0;
}

/* Returns the length. With NULL for `out`, it only measures. */
static size_t encode_changes(const struct series *series, uint8_t *out)
{
    size_t length = 0;
    for (size_t i = 0, next = 0; i < FIGURE_COUNT; i++) {
        if (series->latest[i] == series->ticked[i])
            continue;
        uint8_t pair[2 * VARINT_MAX];
        uint8_t *start = out ? out + length : pair;
        length +=
            put_varint(put_varint(start, i - next), series->latest[i] - series->ticked[i]) - start;
        next = i + 1;
    }
    return length;
}

static void add_second(const struct second *second, double share, struct window *window)
{
    double *figure = window->figures;
    for (const uint8_t *in = second->changes, *end = in + second->length; in < end;) {
        figure += take_varint(&in, end);
        *figure++ += share * (double)take_varint(&in, end);
    }
}

static uint64_t time_since_tick(const struct series *series)
{
    uint64_t total = 0;
    for (int i = AT_ACCOUNTS; i < AT_ACCOUNTS + ACCOUNT_COUNT; i++)
        total += series->latest[i] - series->ticked[i];
    return total;
}

static void fill_digest(ph_loop *loop, const struct window *window, float *digest)
{
    struct pool_load pool = loop_pool_load(loop);
    for (int account = 0; account < ACCOUNT_COUNT; account++)
        digest[account] = (float)window->figures[AT_ACCOUNTS + account];
    digest[DIGEST_LAG_P99] = (float)window_quantile(window, DIST_LAG, 0.99);
    digest[DIGEST_LAG_MAX] = (float)window_quantile(window, DIST_LAG, 1);
    digest[DIGEST_REQUEST_P99] = (float)window_quantile(window, DIST_REQUEST, 0.99);
    digest[DIGEST_REQUEST_MAX] = (float)window_quantile(window, DIST_REQUEST, 1);
    digest[DIGEST_POOL_WAIT_P99] = (float)window_quantile(window, DIST_POOL_WAIT, 0.99);
    digest[DIGEST_POOL_RUN_P99] = (float)window_quantile(window, DIST_POOL_RUN, 0.99);
    digest[DIGEST_REQUESTS] = (float)window_count(window, DIST_REQUEST);
    digest[DIGEST_CONNECTIONS] = (float)loop_connections(loop);
    digest[DIGEST_POOL_JOBS] = (float)window_count(window, DIST_POOL_RUN);
    digest[DIGEST_POOL_QUEUED] = (float)pool.queued;
    digest[DIGEST_POOL_RUNNING] = (float)pool.running;
}

void series_tick(struct series *series, struct window *scratch)
{
    struct second **slot = &series->seconds[series->ticks++ % WINDOW_SECONDS_MAX];
    free(*slot);
    struct second *second = *slot = malloc(sizeof *second + encode_changes(series, NULL));
    if (!second)
        return; /* the next one covers both */
    second->duration = time_since_tick(series);
    second->length = encode_changes(series, second->changes);
    raise_to(series->ticked, series->latest, FIGURE_COUNT);
    memset(scratch, 0, sizeof *scratch);
    add_second(second, 1, scratch);
    fill_digest(series->loop, scratch, second->digest);
}

const struct second *series_second(const struct series *series, uint64_t age)
{
    if (age >= series->ticks || age >= WINDOW_SECONDS_MAX)
        return NULL;
    return series->seconds[(series->ticks - 1 - age) % WINDOW_SECONDS_MAX];
}

/* Takes a period out of the time that is wanted, and returns the share of it that fitted. */
static double take_share(uint64_t *wanted, uint64_t period)
{
    double share = period > *wanted ? (double)*wanted / (double)period : 1;
    *wanted = ns_between(period, *wanted);
    return share;
}

void series_add_to(const struct series *series, uint64_t length, struct window *window)
{
    double share = take_share(&length, time_since_tick(series));
    for (size_t i = 0; i < FIGURE_COUNT; i++)
        if (series->latest[i] != series->ticked[i])
            window->figures[i] += share * (double)(series->latest[i] - series->ticked[i]);
    for (uint64_t age = 0; length > 0 && age < WINDOW_SECONDS_MAX; age++) {
        const struct second *second = series_second(series, age);
        if (second)
            add_second(second, take_share(&length, second->duration), window);
    }
}

void series_destroy(struct series *series)
{
    for (size_t i = 0; i < WINDOW_SECONDS_MAX; i++)
        free(series->seconds[i]);
}

static double sum_of(const double *figures, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += figures[i];
    return sum;
}

double window_duration(const struct window *window)
{
    return sum_of(&window->figures[AT_ACCOUNTS], ACCOUNT_COUNT);
}

const double *window_buckets(const struct window *window, enum distribution distribution)
{
    return &window->figures[start_of(distribution)];
}

double window_count(const struct window *window, enum distribution distribution)
{
    return sum_of(window_buckets(window, distribution), HISTOGRAM_BUCKETS);
}

uint64_t window_quantile(const struct window *window, enum distribution distribution, double share)
{
    const double *buckets = window_buckets(window, distribution);
    double above = (1 - share) * window_count(window, distribution);
    unsigned bucket = HISTOGRAM_BUCKETS - 1;
    while (bucket > 0 && (above -= buckets[bucket]) >= 0)
        bucket--;
    return histogram_middle(bucket);
}
