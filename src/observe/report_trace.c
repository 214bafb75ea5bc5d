/* /trace, in Chrome's trace event format. */
#include "files/compress/compress.h"
#include "observe/observer.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

enum { TRACE_SPANS_MAX = 12 * RING_SPANS, TRACED_STALLS = 32 };

/* A worker is a process in the trace. These are its threads; the pool's come after. */
enum { TRACK_LOOP = 1, TRACK_STALLS, TRACK_POOL };

/* Leaves the event open. Ids start at 1, since viewers take 0 for the idle task. */
static void begin_event(struct buffer *out, const char *type, size_t worker, unsigned track,
                        const char *name)
{
    format_string(
        out, out->length && out->data[out->length - 1] == '[' ? "\n{\"ph\":" : ",\n{\"ph\":", type);
    format_count(out, ",\"pid\":", worker + 1);
    format_count(out, ",\"tid\":", track);
    format_string(out, ",\"name\":", name);
}

static void write_period(struct buffer *out, const char *category, uint64_t start,
                         uint64_t duration)
{
    format_string(out, ",\"cat\":", category);
    format_decimal(out, ",\"ts\":", start, NS_PER_US);
    format_decimal(out, ",\"dur\":", duration, NS_PER_US);
}

static void name_tracks(struct buffer *out, size_t worker, unsigned pool_threads)
{
    begin_event(out, "M", worker, TRACK_LOOP, "process_name");
    buffer_printf(out, ",\"args\":{\"name\":\"worker %zu\"}}", worker);
    for (unsigned track = TRACK_LOOP; track < TRACK_POOL + pool_threads; track++) {
        begin_event(out, "M", worker, track, "thread_name");
        if (track < TRACK_POOL)
            format_string(out, ",\"args\":{\"name\":", track == TRACK_LOOP ? "loop" : "stalls");
        else
            buffer_printf(out, ",\"args\":{\"name\":\"pool %u\"", track - TRACK_POOL);
        format_text(out, "}}");
    }
}

static void trace_spans(struct buffer *out, size_t worker, struct trace_span *spans, size_t count)
{
    unsigned pool_threads = 0;
    count = spans_sort(spans, count);
    for (const struct trace_span *span = spans; span < spans + count; span++) {
        bool is_job = span->kind == TRACE_JOB;
        begin_event(out, "X", worker, is_job ? TRACK_POOL + span->place : TRACK_LOOP,
                    span_name(span));
        write_period(out, span_kind_names[span->kind], span->start, span->duration);
        format_text(out, "}");
        if (is_job && span->place >= pool_threads)
            pool_threads = span->place + 1;
    }
    name_tracks(out, worker, pool_threads);
}

struct traced_stall {
    struct buffer *out;
    uint64_t start;
    struct database *db; /* only for a stored one */
};

static void trace_stall(const struct stall_row *row, void *arg)
{
    const struct traced_stall *traced = arg;
    struct buffer *out = traced->out;
    begin_event(out, "X", (size_t)row->worker, TRACK_STALLS, "stall");
    write_period(out, "stall", traced->start, row->us * NS_PER_US);
    format_text(out, ",\"args\":");
    stall_row_format(out, row);
    format_text(out, "}}");
}

/* Adds the spans of the worker's stalls to `spans`, and returns how many. */
static size_t trace_stalls(const struct recent_stalls *recent, size_t worker, int64_t id,
                           struct trace_span *spans, struct buffer *out)
{
    size_t count = 0;
    size_t first = id || recent->count < TRACED_STALLS ? 0 : recent->count - TRACED_STALLS;
    for (size_t i = first; i < recent->count; i++) {
        const struct kept_stall *kept = recent->stalls[i];
        if (kept->worker != worker || (id && kept->id != id))
            continue;
        struct traced_stall traced = {.out = out, .start = kept->stall.start};
        out->failed |= !kept_stall_as_row(kept, trace_stall, &traced);
        memcpy(spans + count, kept->spans, kept->span_count * sizeof *spans);
        count += kept->span_count;
    }
    return count;
}

/* It is a process of its own, after the workers. */
static void trace_compressor(size_t process, struct buffer *out)
{
    struct compress_span spans[COMPRESS_SPANS_MAX];
    size_t count = compress_spans(spans);
    for (const struct compress_span *span = spans; span < spans + count; span++) {
        begin_event(out, "X", process, span->thread + 1, span->name);
        write_period(out, "compression", span->start, span->duration);
        format_text(out, "}");
    }
    if (count) {
        begin_event(out, "M", process, 1, "process_name");
        format_text(out, ",\"args\":{\"name\":\"compressor\"}}");
    }
}

static void end_trace(struct buffer *out, uint64_t time_at_0)
{
    format_time(out, "],\n\"displayTimeUnit\":\"ms\",\"otherData\":{\"time_at_ts_0\":", time_at_0);
    format_text(out, "}}\n");
}

void report_trace(struct observer *observer, const struct query *query, struct buffer *out)
{
    struct trace_span *spans =
        malloc((RING_COUNT * RING_SPANS + TRACED_STALLS * STALL_SPANS_MAX) * sizeof *spans);
    if (!spans) {
        out->failed = true;
        return;
    }
    size_t per_ring = TRACE_SPANS_MAX / RING_COUNT / (query->end_worker - query->first_worker);
    format_text(out, "{\"traceEvents\":[");
    for (size_t worker = query->first_worker; worker < query->end_worker; worker++) {
        const struct recorder *recorder = &observer_meter(observer, worker)->recorder;
        size_t count = query->stall ? 0 : recorder_read(recorder, per_ring, spans);
        count += trace_stalls(&observer->stalls, worker, (int64_t)query->stall, spans + count, out);
        if (count || !query->stall)
            trace_spans(out, worker, spans, count);
    }
    if (!query->stall)
        trace_compressor(observer->worker_count, out);
    end_trace(out, clock_read(CLOCK_REALTIME) - clock_now());
    free(spans);
}

static uint64_t offset_by_ms(uint64_t ns, double ms)
{
    return (uint64_t)fmin(fmax((double)ns + ms * NS_PER_MS, 0), 1e18);
}

static void trace_stored_stall(const struct stall_row *row, void *arg)
{
    enum { KIND, NAME, THREAD, START, LENGTH, POOL_THREADS_MAX = 1024 };
    const struct traced_stall *traced = arg;
    struct buffer *out = traced->out;
    size_t worker = (size_t)row->worker;
    unsigned pool_threads = 0;
    trace_stall(row, arg);
    sqlite3_stmt *spans = db_query(traced->db,
                                   "SELECT value ->> 'kind', value ->> 'name', value ->> 'thread', "
                                   "value ->> 'start_ms', value ->> 'ms' FROM json_each(?)",
                                   "t", row->timeline);
    while (db_next(traced->db, spans)) {
        bool is_job = sqlite3_column_type(spans, THREAD) != SQLITE_NULL;
        unsigned thread = (unsigned)(db_count(spans, THREAD) % POOL_THREADS_MAX);
        begin_event(out, "X", worker, is_job ? TRACK_POOL + thread : TRACK_LOOP,
                    db_text(spans, NAME));
        write_period(out, db_text(spans, KIND),
                     offset_by_ms(traced->start, sqlite3_column_double(spans, START)),
                     offset_by_ms(0, sqlite3_column_double(spans, LENGTH)));
        format_text(out, "}");
        if (is_job && thread >= pool_threads)
            pool_threads = thread + 1;
    }
    name_tracks(out, worker, pool_threads);
    end_trace(out, ns_between(traced->start, (uint64_t)row->since * NS_PER_MS));
}

int answer_trace(struct database *db, const struct history_question *question, struct buffer *out)
{
    /* The monotonic clock may have started again since, so the stall is put an hour in. */
    struct traced_stall traced = {out, (uint64_t)MS_PER_HOUR * NS_PER_MS, db};
    format_text(out, "{\"traceEvents\":[");
    return stall_rows_find(db, question->stall, trace_stored_stall, &traced) ? 0 : -ENOENT;
}
