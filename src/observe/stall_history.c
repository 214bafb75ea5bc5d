#include "observe/stall_history.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* By then the requests that a stall delayed have been read. */
#define SETTLING_TIME (200 * NS_PER_MS)
#define TRACE_MARGIN (20 * NS_PER_MS)
#define LOG_INTERVAL NS_PER_S
enum { LOG_BURST = 10 };

const char *const stall_cause_names[CAUSE_COUNT] = {"cpu", "blocked", "descheduled"};

const char *stall_request(const struct stall *stall, char text[REQUEST_PRINTABLE_MAX])
{
    if (!stall->request.length)
        return NULL;
    char *end = put_printable(text, (struct span){stall->request.bytes, stall->request.length});
    *put_span(end, stall->request.cut ? SPAN("...") : SPAN("")) = '\0';
    return text;
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int longest_first(const void *a, const void *b)
{
    return compare(((const struct trace_span *)b)->duration,
                   ((const struct trace_span *)a)->duration);
}

static int earliest_first(const void *a, const void *b)
{
    const struct trace_span *left = a;
    const struct trace_span *right = b;
    if (left->start != right->start)
        return compare(left->start, right->start);
    if (left->duration != right->duration)
        return longest_first(a, b);
    return left->kind != right->kind ? compare(left->kind, right->kind)
                                     : compare(left->place, right->place);
}

size_t spans_sort(struct trace_span *spans, size_t count)
{
    qsort(spans, count, sizeof *spans, earliest_first);
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || earliest_first(&spans[kept - 1], &spans[i]) != 0)
            spans[kept++] = spans[i];
    return kept;
}

/* Keeps the longest spans in and around the stall, of those kept so far and those recorded. */
static void gather_spans(struct kept_stall *kept, struct trace_span *spans)
{
    uint64_t from = ns_between(TRACE_MARGIN, kept->stall.start);
    uint64_t until = kept->stall.start + kept->stall.duration + TRACE_MARGIN;
    size_t recorded = recorder_read(&kept->meter->recorder, RING_SPANS, spans);
    size_t count = 0;
    for (size_t i = 0; i < recorded; i++)
        if (spans[i].start < until && spans[i].start + spans[i].duration > from)
            spans[count++] = spans[i];
    memcpy(spans + count, kept->spans, kept->span_count * sizeof *spans);
    count = spans_sort(spans, count + kept->span_count);
    qsort(spans, count, sizeof *spans, longest_first);
    kept->span_count = spans_sort(spans, count < STALL_SPANS_MAX ? count : STALL_SPANS_MAX);
    memcpy(kept->spans, spans, kept->span_count * sizeof *spans);
}

static void make_room(struct stall_history *history)
{
    struct kept_stall **stalls = history->stalls;
    size_t shortest = 0;
    for (size_t i = 1; i < history->count / 2; i++)
        if (stalls[i]->stall.duration < stalls[shortest]->stall.duration)
            shortest = i;
    history->unlogged += !stalls[shortest]->settled;
    free(stalls[shortest]);
    history->count--;
    for (size_t i = shortest; i < history->count; i++)
        stalls[i] = stalls[i + 1];
}

void stall_history_add(struct stall_history *history, size_t worker, const struct meter *meter,
                       const struct stall *stall)
{
    struct kept_stall *kept = malloc(sizeof *kept);
    if (!kept) {
        history->unlogged++;
        return;
    }
    *kept = (struct kept_stall){
        .id = ++history->last_id,
        .time = clock_read(CLOCK_REALTIME) - (clock_now() - stall->start),
        .worker = worker,
        .meter = meter,
        .stall = *stall,
    };
    meter_read_delayed(meter, stall, &kept->delayed_requests);
    gather_spans(kept, history->scratch);
    if (history->count == STALL_HISTORY_LENGTH)
        make_room(history);
    size_t at = history->count++;
    for (; at > 0 && history->stalls[at - 1]->stall.start > stall->start; at--)
        history->stalls[at] = history->stalls[at - 1];
    history->stalls[at] = kept;
}

static void log_stall(const struct kept_stall *kept)
{
    enum { ID, WORKER, MS, PHASE, CAUSE, DELAYED, CALLBACK, REQUEST, FIELD_TOTAL };
    const struct stall *stall = &kept->stall;
    char text[REQUEST_PRINTABLE_MAX];
    const char *request = stall_request(stall, text);
    const char *phase = ph_phase_name(stall->phase);
    const char *cause = stall_cause_names[stall->cause];
    double ms = (double)stall->duration / NS_PER_MS;

    char values[FIELD_TOTAL][REQUEST_PRINTABLE_MAX + sizeof "STALL_REQUEST="];
    const size_t size = sizeof values[0];
    snprintf(values[ID], size, "STALL_ID=%" PRIu64, kept->id);
    snprintf(values[WORKER], size, "STALL_WORKER=%zu", kept->worker);
    snprintf(values[MS], size, "STALL_MS=%.1f", ms);
    snprintf(values[PHASE], size, "STALL_PHASE=%s", phase);
    snprintf(values[CAUSE], size, "STALL_CAUSE=%s", cause);
    snprintf(values[DELAYED], size, "STALL_DELAYED_REQUESTS=%" PRIu64, kept->delayed_requests);
    snprintf(values[CALLBACK], size, "STALL_CALLBACK=%s", stall->callback);
    snprintf(values[REQUEST], size, "STALL_REQUEST=%s", request ? request : "");
    const char *fields[FIELD_TOTAL + 1] = {0};
    for (int i = 0; i < (request ? FIELD_TOTAL : REQUEST); i++)
        fields[i] = values[i];

    log_with_fields(LOG_WARNING, fields,
                    "stall of %.1f ms on worker %zu: phase %s, callback \"%s\", cause %s, "
                    "delayed requests %" PRIu64 "%s%s",
                    ms, kept->worker, phase, stall->callback, cause, kept->delayed_requests,
                    request ? ", serving " : "", request ? request : "");
}

/* Each line adds an interval of debt, which time pays off. */
static bool may_log(struct stall_history *history)
{
    uint64_t now = clock_now();
    uint64_t debt = ns_between(now, history->log_debt_until) + LOG_INTERVAL;
    if (debt > LOG_BURST * LOG_INTERVAL)
        return false;
    history->log_debt_until = now + debt;
    return true;
}

bool stall_history_settle(struct stall_history *history, uint64_t now)
{
    bool any_left = false;
    for (size_t i = 0; i < history->count; i++) {
        struct kept_stall *kept = history->stalls[i];
        meter_read_delayed(kept->meter, &kept->stall, &kept->delayed_requests);
        if (kept->settled)
            continue;
        kept->settled = now >= kept->stall.start + kept->stall.duration + SETTLING_TIME;
        if (!kept->settled) {
            any_left = true;
            continue;
        }
        gather_spans(kept, history->scratch);
        if (may_log(history))
            log_stall(kept);
        else
            history->unlogged++;
    }
    bool storm_is_over = now > history->log_debt_until - LOG_BURST / 2 * LOG_INTERVAL;
    if (history->unlogged && storm_is_over) {
        log_line(LOG_WARNING, "%" PRIu64 " more stalls were not logged", history->unlogged);
        history->unlogged = 0;
    }
    return any_left;
}

const struct kept_stall *stall_history_find(const struct stall_history *history, uint64_t id)
{
    for (size_t i = 0; i < history->count; i++)
        if (history->stalls[i]->id == id)
            return history->stalls[i];
    return NULL;
}

void stall_history_destroy(struct stall_history *history)
{
    for (size_t i = 0; i < history->count; i++)
        free(history->stalls[i]);
}
