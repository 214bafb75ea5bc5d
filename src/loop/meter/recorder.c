#include "loop/meter/recorder.h"

#include "base/clock.h"

#include <stdbool.h>

#define LONG_SPAN NS_PER_MS

static enum trace_ring ring_for(const struct trace_span *span)
{
    if (span->kind == TRACE_JOB)
        return RING_JOBS;
    return span->duration >= LONG_SPAN ? RING_LONG : RING_SHORT;
}

/* Every store releases, so that a reader who sees a field overwritten also sees `written` grown. */
void recorder_add(struct recorder *recorder, struct trace_span span)
{
    enum trace_ring ring = ring_for(&span);
    uint64_t number = counter_get(&recorder->written[ring]);
    struct recorded_span *slot = &recorder->rings[ring][number % RING_SPANS];
    atomic_store_explicit(&slot->start, span.start, memory_order_release);
    atomic_store_explicit(&slot->duration, span.duration, memory_order_release);
    atomic_store_explicit(&slot->name, span.name, memory_order_release);
    atomic_store_explicit(&slot->kind, span.kind, memory_order_release);
    atomic_store_explicit(&slot->place, span.place, memory_order_release);
    atomic_store_explicit(&recorder->written[ring], number + 1, memory_order_release);
}

/* Returns false if the span has been overwritten, wholly or in part. */
static bool read_span(const struct recorder *recorder, int ring, uint64_t number,
                      struct trace_span *span)
{
    const struct recorded_span *slot = &recorder->rings[ring][number % RING_SPANS];
    span->start = atomic_load(&slot->start);
    span->duration = atomic_load(&slot->duration);
    span->name = atomic_load(&slot->name);
    span->kind = atomic_load(&slot->kind);
    span->place = atomic_load(&slot->place);
    return atomic_load(&recorder->written[ring]) < number + RING_SPANS;
}

size_t recorder_read(const struct recorder *recorder, size_t limit, struct trace_span *spans)
{
    size_t count = 0;
    for (int ring = 0; ring < RING_COUNT; ring++) {
        uint64_t end = atomic_load(&recorder->written[ring]);
        for (uint64_t age = 1; age <= end && age <= limit; age++) {
            if (!read_span(recorder, ring, end - age, &spans[count]))
                break;
            count++;
        }
    }
    return count;
}
