#include "observe/sampler.h"

#include "base/bounds.h"
#include "files/compress/compress.h"
#include "files/disk/mounts.h"
#include "http/server.h"

#include <stdlib.h>

/* A greater difference between the two clocks means that the time was set. */
enum { CLOCK_DRIFT_MS = 100 };
enum { USUAL_WORTH_KEEPING_SECONDS = 60 };

#define NOTICEABLE_LAG (SLOW_REQUEST / 2)

/* Where a worker's counters stood at the last sample. */
struct worker_mark {
    uint64_t totals[COL_COUNT];
    struct {
        uint64_t ns, calls;
    } callbacks[PHASE_COUNT + CALLBACK_NAMES_MAX];
    struct blame blame;
    uint64_t figures[FIGURE_COUNT];
};

struct sampler {
    const struct series *workers;
    size_t count;
    struct system_view *system;
    struct history *history;

    uint64_t last_at;
    int64_t last_until;
    uint64_t totals[COL_COUNT]; /* of the process */
    struct worker_mark *marks;
    struct sample *samples; /* one for each worker */
    struct system_reading reading;
    struct detector detector;
    struct findings findings;
};

/* Reads the process's counters into `totals`, and its gauges into the sample. */
static void read_process(struct sampler *sampler, uint64_t totals[COL_COUNT], struct sample *sample)
{
    const struct system_reading *reading = &sampler->reading;
    system_view_read(sampler->system, &sampler->reading);
    totals[COL_THROTTLED] = reading->throttled_ns / NS_PER_US;
    totals[COL_FROZEN] = reading->frozen_ns / NS_PER_US;
    totals[COL_MAJOR_FAULTS] = reading->major_faults;
    totals[COL_COMPRESSION] = compress_totals().cpu_ns / NS_PER_US;
    uint64_t *values = sample->values;
    values[COL_CPU_QUOTA] = reading->quota;
    for (size_t i = 0; i < reading->listener_count; i++) {
        const struct listen_queue *queue = &reading->listeners[i];
        totals[COL_LISTEN_DROPS] += queue->drops;
        values[COL_LISTEN_QUEUE] = larger(values[COL_LISTEN_QUEUE], queue->queued);
        values[COL_LISTEN_LIMIT] =
            i ? smaller(values[COL_LISTEN_LIMIT], queue->limit) : queue->limit;
    }
}

struct sampler *sampler_new(const struct series *workers, size_t count, struct system_view *system,
                            struct history *history, int64_t started)
{
    struct sampler *sampler = calloc(1, sizeof *sampler);
    if (!sampler)
        return NULL;
    sampler->workers = workers;
    sampler->count = count;
    sampler->system = system;
    sampler->history = history;
    sampler->last_at = clock_now();
    sampler->last_until = started;
    sampler->marks = calloc(count, sizeof *sampler->marks);
    sampler->samples = calloc(count, sizeof *sampler->samples);
    if (!sampler->marks || !sampler->samples) {
        sampler_free(sampler);
        return NULL;
    }
    read_process(sampler, sampler->totals, &sampler->samples[0]);
    return sampler;
}

void sampler_free(struct sampler *sampler)
{
    if (!sampler)
        return;
    free(sampler->marks);
    free(sampler->samples);
    free(sampler);
}

void sampler_note_stall(struct sampler *sampler, size_t worker, const struct stall *stall,
                        uint64_t fresh)
{
    blame_note_stall(&sampler->marks[worker].blame, stall, fresh);
}

bool sampler_has_new_stalls(const struct sampler *sampler)
{
    for (size_t worker = 0; worker < sampler->count; worker++)
        if (sampler->marks[worker].blame.stall_count)
            return true;
    return false;
}

static void receive_usual(int status, struct buffer *body, const char *problem, void *usual)
{
    (void)problem;
    if (status == 0 && body->length == sizeof(struct usual))
        memcpy(usual, body->data, body->length);
}

void sampler_recall_usual(struct sampler *sampler)
{
    history_ask(sampler->history, usual_read, &(struct history_question){0}, receive_usual,
                &sampler->detector.usual);
}

struct worker_times sampler_times_since(struct sampler *sampler, size_t worker)
{
    const uint64_t *totals = sampler->marks[worker].totals;
    struct worker_times now = system_view_worker(sampler->system, worker);
    return (struct worker_times){ns_between(totals[COL_CPU] * NS_PER_US, now.cpu_ns),
                                 ns_between(totals[COL_RUN_QUEUE] * NS_PER_US, now.run_queue_ns)};
}

uint64_t sampler_last_at(const struct sampler *sampler)
{
    return sampler->last_at;
}

uint64_t sampler_incidents(const struct sampler *sampler, enum why_cause cause)
{
    return sampler->detector.ended[cause];
}

/* Adds to the sample how far each counter has grown, and moves the mark. */
static void take_growth(uint64_t mark[COL_COUNT], const uint64_t totals[COL_COUNT],
                        struct sample *sample)
{
    for (int column = 0; column < COL_COUNT; column++) {
        sample->values[column] += ns_between(mark[column], totals[column]);
        mark[column] = totals[column];
    }
}

static void read_http(const struct http_figures *http, uint64_t totals[COL_COUNT])
{
    for (int status = 200; status < STATUS_CODE_LIMIT; status++)
        totals[COL_STATUS_2XX + status / 100 - 2] += counter_get(&http->requests[status]);
    totals[COL_STATUS_503] = counter_get(&http->requests[503]);
    totals[COL_ACCEPTED] = counter_get(&http->accepted);
    totals[COL_HANDSHAKES] = counter_get(&http->handshakes_full) +
                             counter_get(&http->handshakes_resumed) +
                             counter_get(&http->handshakes_failed);
    const struct histogram *stages[] = {&http->handshake_time, &http->loop_wait,
                                        &http->pool_wait,      &http->disk_time,
                                        &http->send_time,      &http->client_wait};
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        totals[COL_STAGE_HANDSHAKE + i] = counter_get(&stages[i]->sum) / NS_PER_US;
}

/* By the metric's name, since a loop may serve no files. */
static void read_cache(const struct meter *meter, uint64_t totals[COL_COUNT])
{
    for (const struct figure_block *block = meter->blocks; block; block = block->next) {
        for (size_t i = 0; i < block->table->row_count; i++) {
            const struct figure *row = &block->table->rows[i];
            if (strcmp(row->name, "phased_cache_lookups_total") != 0)
                continue;
            bool is_hit = strstr(row->labels, "hit") || strstr(row->labels, "revalidated");
            totals[is_hit ? COL_CACHE_HITS : COL_CACHE_MISSES] +=
                counter_get(&block->figures[row->offset / sizeof(counter)]);
        }
    }
}

static void read_counters(struct sampler *sampler, size_t worker, struct sample *sample)
{
    const struct meter *meter = loop_meter(sampler->workers[worker].loop);
    const struct http_figures *http = meter_find_figures(meter, &http_figure_table);
    struct worker_times times = system_view_worker(sampler->system, worker);
    uint64_t totals[COL_COUNT] = {
        [COL_CPU] = times.cpu_ns / NS_PER_US, [COL_RUN_QUEUE] = times.run_queue_ns / NS_PER_US};
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        totals[COL_STALLED] += counter_get(&meter->stalls.ns[cause]) / NS_PER_US;
    if (http)
        read_http(http, totals);
    read_cache(meter, totals);
    take_growth(sampler->marks[worker].totals, totals, sample);
}

static uint64_t quantile_us(const struct window *window, enum distribution distribution,
                            double share)
{
    return window_quantile(window, distribution, share) / NS_PER_US;
}

static void read_window(const struct series *series, struct worker_mark *mark,
                        struct window *window, struct sample *sample)
{
    for (size_t i = 0; i < FIGURE_COUNT; i++) {
        window->figures[i] = (double)(series->latest[i] - mark->figures[i]);
        if (mark->figures[i] != series->latest[i]) /* unused buckets stay out of memory */
            mark->figures[i] = series->latest[i];
    }
    uint64_t *values = sample->values;
    for (int account = 0; account < ACCOUNT_COUNT; account++)
        values[COL_PHASES + account] = (uint64_t)window->figures[AT_ACCOUNTS + account] / NS_PER_US;
    const double *durations = window_buckets(window, DIST_REQUEST);
    for (size_t bucket = 0; bucket < HISTOGRAM_BUCKETS; bucket++)
        sample->latency[bucket / 2] += (uint64_t)durations[bucket];
    struct pool_load pool = loop_pool_load(series->loop);
    values[COL_LAG_P99] = quantile_us(window, DIST_LAG, 0.99);
    values[COL_LAG_MAX] = quantile_us(window, DIST_LAG, 1);
    values[COL_POOL_WAIT_P99] = quantile_us(window, DIST_POOL_WAIT, 0.99);
    values[COL_POOL_RUN_P99] = quantile_us(window, DIST_POOL_RUN, 0.99);
    values[COL_REQUESTS] = (uint64_t)window_count(window, DIST_REQUEST);
    values[COL_POOL_JOBS] = (uint64_t)window_count(window, DIST_POOL_RUN);
    values[COL_STALLS] = (uint64_t)window->figures[AT_STALLS];
    values[COL_CONNECTIONS] = loop_connections(series->loop);
    values[COL_POOL_QUEUED] = pool.queued;
    values[COL_POOL_RUNNING] = pool.running;
}

static void set_percentiles(struct sample *sample)
{
    sample->values[COL_REQUEST_P50] = sample_latency(sample, 0.5);
    sample->values[COL_REQUEST_P99] = sample_latency(sample, 0.99);
    sample->values[COL_REQUEST_MAX] = sample_latency(sample, 1);
}

static void read_callbacks(const struct meter *meter, struct worker_mark *mark,
                           struct worker_second *second)
{
    uint64_t most = 0;
    for (size_t i = 0; i < meter->name_count; i++) {
        const struct callback_figures *named = &meter->names[i];
        uint64_t ns = counter_get(&named->ns) - mark->callbacks[i].ns;
        uint64_t calls = counter_get(&named->calls) - mark->callbacks[i].calls;
        mark->callbacks[i].ns += ns;
        mark->callbacks[i].calls += calls;
        if (span_starts_with(span_of(named->name), SPAN(HANDSHAKE_CALLBACK))) {
            second->handshake_work += ns;
        } else if (calls && ns / calls >= LONG_CALLBACK &&
                   strcmp(named->name, OUTPUT_CALLBACK) != 0) {
            second->long_callbacks += ns;
            second->long_calls += calls;
            second->long_callback = ns > most ? named->name : second->long_callback;
            most = larger(most, ns);
        }
    }
}

static void sample_worker(struct sampler *sampler, size_t worker, struct worker_second second,
                          const struct outside *outside, struct window *window)
{
    const struct meter *meter = loop_meter(sampler->workers[worker].loop);
    struct worker_mark *mark = &sampler->marks[worker];
    struct sample *sample = &sampler->samples[worker];
    uint64_t *values = sample->values;
    read_window(&sampler->workers[worker], mark, window, sample);
    read_counters(sampler, worker, sample);
    read_callbacks(meter, mark, &second);
    set_percentiles(sample);

    const double *lag = window_buckets(window, DIST_LAG);
    for (unsigned bucket = histogram_bucket(NOTICEABLE_LAG); bucket < HISTOGRAM_BUCKETS; bucket++)
        second.lagging += (uint64_t)lag[bucket];
    second.busy = sample_busy(sample) * NS_PER_US;
    second.cpu = values[COL_CPU] * NS_PER_US;
    second.run_queue = values[COL_RUN_QUEUE] * NS_PER_US;
    second.requests = values[COL_REQUESTS];
    second.mean_loop_wait =
        (values[COL_STAGE_HANDSHAKE] + values[COL_STAGE_LOOP] + values[COL_STAGE_SEND]) *
        NS_PER_US / larger(second.requests, 1);
    second.page = slow_collect(meter);
    values[COL_HANDSHAKE_WORK] = second.handshake_work / NS_PER_US;
    values[COL_BUSIEST] = smaller(100, (100 * second.busy + second.length / 2) / second.length);
    blame_second(&mark->blame, &second, outside, sample, &sampler->findings);
}

static uint64_t most_disk_threads(const struct details *details)
{
    const struct ranking *mounts = &details->waits[FOR_DISK].rankings[OF_MOUNTS];
    uint64_t most = 0;
    for (size_t i = 0; i < mounts->count; i++)
        most = larger(most, mount_threads_busy(mounts->entries[i].name));
    return most;
}

void sampler_take(struct sampler *sampler, struct window *scratch)
{
    uint64_t now = clock_now();
    struct sample total = {.since = sampler->last_until, .until = wall_clock_ms()};
    struct worker_second second = {.length = larger(now - sampler->last_at, NS_PER_MS),
                                   .wall_offset_ms = total.until - (int64_t)(now / NS_PER_MS)};
    int64_t length_ms = (int64_t)(second.length / NS_PER_MS);
    if (llabs(total.until - length_ms - total.since) > CLOCK_DRIFT_MS)
        total.since = total.until - length_ms;
    total.until = later(total.until, total.since + 1);
    sampler->last_at = now;
    sampler->last_until = total.until;

    uint64_t totals[COL_COUNT] = {0};
    size_t listeners = sampler->reading.listener_count;
    read_process(sampler, totals, &total);
    if (sampler->reading.listener_count > listeners) /* an inherited socket brings its old drops */
        sampler->totals[COL_LISTEN_DROPS] = totals[COL_LISTEN_DROPS];
    take_growth(sampler->totals, totals, &total);
    struct outside outside = {total.values[COL_THROTTLED] * NS_PER_US,
                              total.values[COL_FROZEN] * NS_PER_US,
                              total.values[COL_LISTEN_QUEUE] > 0};

    struct findings *findings = &sampler->findings;
    details_clear(&findings->details);
    memset(findings->trouble, 0, sizeof findings->trouble);
    for (size_t worker = 0; worker < sampler->count; worker++) {
        sampler->samples[worker] = (struct sample){.since = total.since, .until = total.until};
        sample_worker(sampler, worker, second, &outside, scratch);
        sample_add_worker(&total, &sampler->samples[worker]);
    }
    set_percentiles(&total);
    total.values[COL_DISK_THREADS] = most_disk_threads(&findings->details);
    blame_process(&outside, &total);

    struct incident incident;
    if (detector_add(&sampler->detector, &total, findings, &incident))
        history_write(sampler->history, incident_write, &incident, sizeof incident);
    const struct usual *usual = &sampler->detector.usual;
    if (usual->seconds >= USUAL_WORTH_KEEPING_SECONDS && usual->until == total.until)
        history_write(sampler->history, usual_write, usual, sizeof *usual);
    history_add_sample(sampler->history, &total, sampler->samples,
                       total.values[COL_NOTABLE] ? &findings->details : NULL);
}
