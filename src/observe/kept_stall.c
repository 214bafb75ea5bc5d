/* A kept stall in the form in which it is stored and shown. */
#include "observe/recent_stalls.h"

const char *const span_kind_names[] = {
    [TRACE_TURN] = "iteration", [TRACE_PHASE] = "phase", [TRACE_CALLBACK] = "callback",
    [TRACE_WAIT] = "wait",      [TRACE_JOB] = "job",
};

const char *span_name(const struct trace_span *span)
{
    if (span->kind == TRACE_CALLBACK || span->kind == TRACE_JOB)
        return span->name;
    return span->kind == TRACE_PHASE ? ph_phase_name(span->place) : span_kind_names[span->kind];
}

static void write_phases(struct buffer *out, const struct stall *stall)
{
    const char *comma = "";
    format_text(out, "{");
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        if (!stall->phase_ns[phase])
            continue;
        format_string(out, comma, ph_phase_name(phase));
        format_ms(out, ":", stall->phase_ns[phase]);
        comma = ",";
    }
    format_text(out, "}");
}

static void write_stack(struct buffer *out, const struct stack *stack)
{
    format_text(out, "[");
    for (size_t i = 0; i < stack->depth; i++)
        format_string(out, i ? "," : "", stack->frames[i]);
    format_text(out, "]");
}

static void write_timeline(struct buffer *out, const struct kept_stall *kept)
{
    uint64_t origin = kept->stall.start;
    const char *comma = "";
    format_text(out, "[");
    for (const struct trace_span *span = kept->spans; span < kept->spans + kept->span_count;
         span++) {
        if (span->kind == TRACE_TURN)
            continue;
        bool is_job = span->kind == TRACE_JOB;
        format_text(out, comma);
        format_string(out, "{\"kind\":", span_kind_names[span->kind]);
        format_string(out, ",\"name\":", span_name(span));
        format_string(out, ",\"phase\":", is_job ? NULL : ph_phase_name(span->place));
        if (is_job)
            format_count(out, ",\"thread\":", span->place);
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

bool kept_stall_as_row(const struct kept_stall *kept, stall_visitor *visit, void *arg)
{
    const struct stall *stall = &kept->stall;
    char request[REQUEST_TEXT_MAX * PRINTABLE_GROWTH + sizeof "..."];
    struct span target = {stall->request.bytes, stall->request.length};
    char *end = put_printable(request, span_cut(&target, '?'));
    *put_span(end, stall->request.cut ? SPAN("...") : SPAN("")) = '\0';

    struct buffer phases = {0};
    struct buffer stack = {0};
    struct buffer timeline = {0};
    write_phases(&phases, stall);
    write_stack(&stack, &kept->stack);
    write_timeline(&timeline, kept);
    struct stall_row row = {
        .id = kept->id,
        .since = kept->time,
        .until = kept->time + (int64_t)(stall->duration / NS_PER_MS),
        .worker = (int64_t)kept->worker,
        .in_progress = kept->in_progress,
        .us = stall->duration / NS_PER_US,
        .callback_us = stall->callback_ns / NS_PER_US,
        .callbacks = stall->callbacks,
        .delayed_requests = kept->delayed_requests,
        .stack_samples = kept->stack.samples,
        .phase = ph_phase_name(stall->phase),
        .callback = stall->callback,
        .request = text_or_null(request),
        .request_waited = stall->request_waited,
        .cause = stall->cause,
        .syscall = text_or_null(kept->stack.syscall),
        .phases = phases.data,
        .stack = stack.data,
        .timeline = timeline.data,
    };
    for (int cause = 0; cause < CAUSE_COUNT; cause++)
        row.cause_us[cause] = stall->cause_ns[cause] / NS_PER_US;
    bool whole = !phases.failed && !stack.failed && !timeline.failed;
    if (whole)
        visit(&row, arg);
    buffer_free(&phases);
    buffer_free(&stack);
    buffer_free(&timeline);
    return whole;
}
