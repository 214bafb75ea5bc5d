/* /stalls, and /trace in Chrome's trace event format. */
#include "observe/observer.h"

#include <stdlib.h>

enum { TRACE_SPANS_MAX = 12 * RING_SPANS, TRACED_STALLS = 32 };

/* A worker is a process in the trace. These are its threads; the pool's come after. */
enum { TRACK_LOOP = 1, TRACK_STALLS, TRACK_POOL };

static const char *const kind_names[] = {
    [TRACE_TURN] = "iteration", [TRACE_PHASE] = "phase", [TRACE_CALLBACK] = "callback",
    [TRACE_WAIT] = "wait",      [TRACE_JOB] = "job",
};

static const char *span_name(const struct trace_span *span)
{
    if (span->kind == TRACE_CALLBACK || span->kind == TRACE_JOB)
        return span->name;
    return span->kind == TRACE_PHASE ? ph_phase_name(span->place) : kind_names[span->kind];
}

/* Leaves the object open. */
static void write_stall(struct buffer *out, const struct kept_stall *kept)
{
    const struct stall *stall = &kept->stall;
    char request[REQUEST_PRINTABLE_MAX];
    format_count(out, "{\"id\":", kept->id);
    format_time(out, ",\"time\":", kept->time);
    format_count(out, ",\"worker\":", kept->worker);
    format_ms(out, ",\"ms\":", stall->duration);
    format_string(out, ",\"phase\":", ph_phase_name(stall->phase));
    format_string(out, ",\"callback\":", stall->callback);
    format_ms(out, ",\"callback_ms\":", stall->callback_ns);
    format_count(out, ",\"callbacks\":", stall->callbacks);
    format_string(out, ",\"request\":", stall_request(stall, request));
    format_string(out, ",\"cause\":", stall_cause_names[stall->cause]);
    format_ms(out, ",\"cpu_ms\":", stall->cause_ns[CAUSE_CPU]);
    format_ms(out, ",\"blocked_ms\":", stall->cause_ns[CAUSE_BLOCKED]);
    format_ms(out, ",\"descheduled_ms\":", stall->cause_ns[CAUSE_DESCHEDULED]);
    format_count(out, ",\"delayed_requests\":", kept->delayed_requests);
    format_text(out, ",\"phases\":{");
    const char *comma = "";
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        if (!stall->phase_ns[phase])
            continue;
        format_string(out, comma, ph_phase_name(phase));
        format_ms(out, ":", stall->phase_ns[phase]);
        comma = ",";
    }
    format_text(out, "}");
}

static void write_timeline(struct buffer *out, const struct kept_stall *kept)
{
    uint64_t origin = kept->stall.start;
    const char *comma = "";
    format_text(out, ",\"timeline\":[");
    for (const struct trace_span *span = kept->spans; span < kept->spans + kept->span_count;
         span++) {
        if (span->kind == TRACE_TURN)
            continue;
        format_text(out, comma);
        format_string(out, "{\"kind\":", kind_names[span->kind]);
        format_string(out, ",\"name\":", span_name(span));
        format_string(out,
                      ",\"phase\":", span->kind == TRACE_JOB ? NULL : ph_phase_name(span->place));
        if (span->start < origin)
            format_ms(out, ",\"start_ms\":-", origin - span->start);
        else
            format_ms(out, ",\"start_ms\":", span->start - origin);
        format_ms(out, ",\"ms\":", span->duration);
        format_text(out, "}");
        comma = ",";
    }
    format_text(out, "]");
}

static bool matches(const struct kept_stall *kept, const struct query *query)
{
    return (!query->stall || kept->id == query->stall) && kept->worker >= query->first_worker &&
           kept->worker < query->end_worker && kept->time / NS_PER_MS <= query->until_ms &&
           (kept->time + kept->stall.duration) / NS_PER_MS >= query->since_ms;
}

/* Puts the newest `limit` matches at the end of `room`, oldest first, and returns the first. */
static size_t select_stalls(const struct stall_history *history, const struct query *query,
                            uint64_t limit, const struct kept_stall *room[STALL_HISTORY_LENGTH])
{
    size_t first = STALL_HISTORY_LENGTH;
    for (size_t i = history->count; i-- > 0 && STALL_HISTORY_LENGTH - first < limit;)
        if (matches(history->stalls[i], query))
            room[--first] = history->stalls[i];
    return first;
}

void report_stalls(struct observer *observer, const struct query *query, struct buffer *out)
{
    const struct kept_stall *stalls[STALL_HISTORY_LENGTH];
    size_t first = select_stalls(&observer->history, query, query->limit, stalls);
    format_text(out, "{\"stalls\":[");
    for (size_t i = first; i < STALL_HISTORY_LENGTH; i++) {
        format_text(out, i > first ? ",\n" : "");
        write_stall(out, stalls[i]);
        if (query->stall)
            write_timeline(out, stalls[i]);
        format_text(out, "}");
    }
    format_text(out, "]}\n");
}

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
        write_period(out, kind_names[span->kind], span->start, span->duration);
        format_text(out, "}");
        if (is_job && span->place >= pool_threads)
            pool_threads = span->place + 1;
    }
    name_tracks(out, worker, pool_threads);
}

/* Returns how many of the stall's spans it copied. */
static size_t trace_stall(struct buffer *out, const struct kept_stall *kept,
                          struct trace_span *spans)
{
    begin_event(out, "X", kept->worker, TRACK_STALLS, "stall");
    write_period(out, "stall", kept->stall.start, kept->stall.duration);
    format_text(out, ",\"args\":");
    write_stall(out, kept);
    format_text(out, "}}");
    memcpy(spans, kept->spans, kept->span_count * sizeof *spans);
    return kept->span_count;
}

void report_trace(struct observer *observer, const struct query *query, struct buffer *out)
{
    struct trace_span *spans =
        malloc((RING_COUNT * RING_SPANS + TRACED_STALLS * STALL_SPANS_MAX) * sizeof *spans);
    if (!spans) {
        out->failed = true;
        return;
    }
    const struct kept_stall *stalls[STALL_HISTORY_LENGTH];
    size_t first = select_stalls(&observer->history, query, TRACED_STALLS, stalls);
    size_t per_ring = TRACE_SPANS_MAX / RING_COUNT / (query->end_worker - query->first_worker);

    format_text(out, "{\"traceEvents\":[");
    for (size_t worker = query->first_worker; worker < query->end_worker; worker++) {
        const struct recorder *recorder = &observer_meter(observer, worker)->recorder;
        size_t count = query->stall ? 0 : recorder_read(recorder, per_ring, spans);
        for (size_t i = first; i < STALL_HISTORY_LENGTH; i++)
            if (stalls[i]->worker == worker)
                count += trace_stall(out, stalls[i], spans + count);
        if (count || !query->stall)
            trace_spans(out, worker, spans, count);
    }
    format_time(out, "],\n\"displayTimeUnit\":\"ms\",\"otherData\":{\"time_at_ts_0\":",
                clock_read(CLOCK_REALTIME) - clock_now());
    format_text(out, "}}\n");
    free(spans);
}
