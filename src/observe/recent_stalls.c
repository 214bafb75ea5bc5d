#include "observe/recent_stalls.h"

#include "base/log.h"

#include <inttypes.h>
#include <stdlib.h>

/* By then the requests that a stall delayed have been read. */
#define SETTLING_TIME (200 * NS_PER_MS)
#define TRACE_MARGIN (20 * NS_PER_MS)
#define LOG_INTERVAL NS_PER_S
/* A stall in progress is seen each second. If its end was not reported, the queue was full. */
#define UNSEEN_FOR_TOO_LONG (5 * NS_PER_S)
enum { LOG_BURST = 10, FRAMES_IN_LINE = 8 };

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

static void write_row(const struct stall_row *row, void *db)
{
    stall_row_write(db, row);
}

static void write_kept(struct database *db, const void *kept)
{
    kept_stall_as_row(kept, write_row, db);
}

static void gather_and_save(struct recent_stalls *recent, struct kept_stall *kept)
{
    struct stacks *stacks = recent->stacks;
    struct stack stack;
    if (stacks && stacks_find(stacks, kept->worker, kept->stall.start,
                              kept->stall.start + kept->stall.duration, &stack))
        kept->stack = stack;
    gather_spans(kept, recent->scratch);
    history_write(recent->history, write_kept, kept, sizeof *kept);
}

/* Returns whether there was news of the requests that it delayed. */
static bool read_delayed(struct kept_stall *kept)
{
    if (kept->in_progress)
        return false;
    uint64_t before = kept->delayed_requests;
    meter_read_delayed(kept->meter, &kept->stall, &kept->delayed_requests);
    meter_name_delayed(kept->meter, &kept->stall);
    return kept->delayed_requests != before;
}

struct kept_stall *recent_stalls_in_progress(const struct recent_stalls *recent, size_t worker,
                                             uint64_t start)
{
    for (size_t i = recent->count; i-- > 0;) {
        struct kept_stall *kept = recent->stalls[i];
        if (kept->in_progress && kept->worker == worker && kept->stall.start == start)
            return kept;
    }
    return NULL;
}

static void make_room(struct recent_stalls *recent)
{
    struct kept_stall **stalls = recent->stalls;
    size_t oldest = 0;
    while (oldest + 1 < recent->count && stalls[oldest]->in_progress)
        oldest++;
    recent->unlogged += !stalls[oldest]->settled;
    free(stalls[oldest]);
    recent->count--;
    for (size_t i = oldest; i < recent->count; i++)
        stalls[i] = stalls[i + 1];
}

void recent_stalls_add(struct recent_stalls *recent, size_t worker, const struct meter *meter,
                       const struct stall *stall, bool in_progress)
{
    struct kept_stall *kept = recent_stalls_in_progress(recent, worker, stall->start);
    if (!kept) {
        kept = malloc(sizeof *kept);
        if (!kept) {
            recent->unlogged++;
            return;
        }
        *kept = (struct kept_stall){
            .id = history_take_stall_id(recent->history),
            .time =
                (int64_t)((clock_read(CLOCK_REALTIME) - (clock_now() - stall->start)) / NS_PER_MS),
            .worker = worker,
            .meter = meter,
        };
        if (recent->count == RECENT_STALLS_MAX)
            make_room(recent);
        recent->stalls[recent->count++] = kept;
    }
    kept->stall = *stall;
    kept->in_progress = in_progress;
    read_delayed(kept);
    gather_and_save(recent, kept);
}

static void append_stack(struct buffer *out, const struct stack *stack, size_t limit)
{
    for (size_t i = 0; i < stack->depth && i < limit; i++)
        buffer_printf(out, "%s%s", i ? " < " : "", stack->frames[i]);
}

static void log_row(const struct stall_row *row, void *arg)
{
    enum {
        ID,
        WORKER,
        MS,
        PHASE,
        CAUSE,
        DELAYED,
        CALLBACK,
        REQUEST,
        EXACT,
        SYSCALL,
        STACK,
        FIELD_TOTAL
    };
    const struct stack *stack = arg;
    const char *cause = stall_cause_name(broad_cause(row->cause));
    double ms = (double)row->us / US_PER_MS;
    struct buffer values[FIELD_TOTAL] = {0};
    struct buffer line = {0};
    buffer_printf(&values[ID], "STALL_ID=%" PRId64, row->id);
    buffer_printf(&values[WORKER], "STALL_WORKER=%" PRId64, row->worker);
    buffer_printf(&values[MS], "STALL_MS=%.1f", ms);
    buffer_printf(&values[PHASE], "STALL_PHASE=%s", row->phase);
    buffer_printf(&values[CAUSE], "STALL_CAUSE=%s", cause);
    buffer_printf(&values[EXACT], "STALL_EXACT_CAUSE=%s", stall_cause_name(row->cause));
    buffer_printf(&values[DELAYED], "STALL_DELAYED_REQUESTS=%" PRIu64, row->delayed_requests);
    buffer_printf(&values[CALLBACK], "STALL_CALLBACK=%s", row->callback);
    buffer_printf(&line,
                  "stall of %.1f ms on worker %" PRId64 ": phase %s, callback \"%s\", cause %s", ms,
                  row->worker, row->phase, row->callback, cause);
    if (row->cause != broad_cause(row->cause))
        buffer_printf(&line, " (%s)", stall_cause_name(row->cause));
    format_count(&line, ", delayed requests ", row->delayed_requests);
    if (row->request) {
        buffer_printf(&values[REQUEST], "STALL_REQUEST=%s", row->request);
        buffer_printf(&line, ", %s %s", row->request_waited ? "such as" : "serving", row->request);
    }
    if (row->syscall) {
        buffer_printf(&values[SYSCALL], "STALL_SYSCALL=%s", row->syscall);
        buffer_printf(&line, ", asleep in %s", row->syscall);
    }
    if (stack->depth) {
        format_text(&values[STACK], "STALL_STACK=");
        append_stack(&values[STACK], stack, STACK_DEPTH_MAX);
        format_text(&line, ", stack ");
        append_stack(&line, stack, FRAMES_IN_LINE);
    }
    const char *fields[FIELD_TOTAL + 1] = {0};
    for (int i = 0, count = 0; i < FIELD_TOTAL; i++)
        if (values[i].length && !values[i].failed)
            fields[count++] = values[i].data;
    log_with_fields(LOG_WARNING, fields, "%s", line.length ? line.data : "stall");
    for (int i = 0; i < FIELD_TOTAL; i++)
        buffer_free(&values[i]);
    buffer_free(&line);
}

/* Each line adds an interval of debt, which time pays off. */
static bool may_log(struct recent_stalls *recent)
{
    uint64_t now = clock_now();
    uint64_t debt = ns_between(now, recent->log_debt_until) + LOG_INTERVAL;
    if (debt > LOG_BURST * LOG_INTERVAL)
        return false;
    recent->log_debt_until = now + debt;
    return true;
}

bool recent_stalls_settle(struct recent_stalls *recent, uint64_t now)
{
    bool any_left = false;
    for (size_t i = 0; i < recent->count; i++) {
        struct kept_stall *kept = recent->stalls[i];
        uint64_t end = kept->stall.start + kept->stall.duration;
        if (kept->in_progress && (now < end + UNSEEN_FOR_TOO_LONG ||
                                  counter_get(&kept->meter->busy_since) == kept->stall.start))
            continue;
        bool has_news = read_delayed(kept);
        bool settles = !kept->settled && now >= end + SETTLING_TIME;
        kept->in_progress = false;
        kept->settled |= settles;
        any_left |= !kept->settled;
        if (has_news || settles)
            gather_and_save(recent, kept);
        if (settles && !(may_log(recent) && kept_stall_as_row(kept, log_row, &kept->stack)))
            recent->unlogged++;
    }
    bool storm_is_over = now > recent->log_debt_until - LOG_BURST / 2 * LOG_INTERVAL;
    if (recent->unlogged && storm_is_over) {
        log_line(LOG_WARNING, "%" PRIu64 " more stalls were not logged", recent->unlogged);
        recent->unlogged = 0;
    }
    return any_left;
}

const struct kept_stall *recent_stalls_find(const struct recent_stalls *recent, int64_t id)
{
    for (size_t i = 0; i < recent->count; i++)
        if (recent->stalls[i]->id == id)
            return recent->stalls[i];
    return NULL;
}

void recent_stalls_destroy(struct recent_stalls *recent)
{
    for (size_t i = 0; i < recent->count; i++)
        free(recent->stalls[i]);
}
