/* The flight recorder: the latest spans of one loop, in rings that any thread may read. */
#pragma once

#include "loop/meter/figures.h"

#include <phased/loop.h>

enum trace_kind { TRACE_TURN, TRACE_PHASE, TRACE_CALLBACK, TRACE_WAIT, TRACE_JOB };

struct trace_span {
    uint64_t start, duration;
    const char *name; /* of a callback or job */
    enum trace_kind kind;
    unsigned place; /* the phase, or a job's pool thread */
};

/* Apart, so that a flood of short turns cannot push out the spans that explain something. */
enum trace_ring { RING_SHORT, RING_LONG, RING_JOBS, RING_COUNT };
enum { RING_SPANS = 1024 };

struct recorder {
    counter written[RING_COUNT];
    struct recorded_span {
        counter start, duration;
        _Atomic(const char *) name;
        _Atomic unsigned kind, place;
    } rings[RING_COUNT][RING_SPANS];
};

void recorder_add(struct recorder *recorder, struct trace_span span);

/* Any thread. Copies up to `limit` of each ring's newest spans, and returns how many in all. */
size_t recorder_read(const struct recorder *recorder, size_t limit, struct trace_span *spans);
