/* The stalls that the loops have reported, each with the trace around it, and their log lines. */
#pragma once

#include "base/format.h"
#include "loop/meter/read.h"

enum { STALL_HISTORY_LENGTH = 512, STALL_SPANS_MAX = 64 };

struct kept_stall {
    uint64_t id;
    uint64_t time; /* of its start, since the epoch */
    uint64_t delayed_requests;
    size_t worker;
    const struct meter *meter;
    bool settled; /* what followed it has been gathered, and it has had its turn in the log */
    struct stall stall;
    size_t span_count;
    struct trace_span spans[STALL_SPANS_MAX]; /* by start, and outer before inner */
};

/* All zeros is empty. */
struct stall_history {
    struct kept_stall *stalls[STALL_HISTORY_LENGTH]; /* by start */
    size_t count;
    uint64_t last_id;
    uint64_t log_debt_until, unlogged;
    struct trace_span scratch[RING_COUNT * RING_SPANS + STALL_SPANS_MAX];
};

extern const char *const stall_cause_names[CAUSE_COUNT];

/* When the history is full, the shortest stall in its older half makes room. */
void stall_history_add(struct stall_history *history, size_t worker, const struct meter *meter,
                       const struct stall *stall);
/* Updates recent stalls, and logs those that ended well before `now`. Returns whether any is left
 * to log. UINT64_MAX logs them all. */
bool stall_history_settle(struct stall_history *history, uint64_t now);
const struct kept_stall *stall_history_find(const struct stall_history *history, uint64_t id);
void stall_history_destroy(struct stall_history *history);

enum { REQUEST_PRINTABLE_MAX = REQUEST_TEXT_MAX * PRINTABLE_GROWTH + sizeof "..." };

/* Returns `text`, or NULL if the stall has no request. */
const char *stall_request(const struct stall *stall, char text[REQUEST_PRINTABLE_MAX]);

/* Sorts by start, outer before inner, and drops repeats. Returns how many are left. */
size_t spans_sort(struct trace_span *spans, size_t count);
