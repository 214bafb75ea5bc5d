/* The latest stalls. Each stays here while more is learnt about it: its stack, the trace around it
 * and the requests that it delayed. It is written to the history whenever that changes, and logged
 * once. */
#pragma once

#include "base/format.h"
#include "loop/meter/read.h"
#include "observe/history/history.h"
#include "observe/history/stall_rows.h"
#include "observe/stacks/stacks.h"

enum { RECENT_STALLS_MAX = 256, STALL_SPANS_MAX = 64 };

struct kept_stall {
    int64_t id;
    int64_t time; /* of its start, in ms since 1970 */
    uint64_t delayed_requests;
    size_t worker;
    const struct meter *meter;
    bool in_progress;
    bool settled; /* what followed it has been gathered, and it has had its turn in the log */
    struct stall stall;
    struct stack stack;
    size_t span_count;
    struct trace_span spans[STALL_SPANS_MAX]; /* by start, and outer before inner */
};

/* All zeros but for `history` is empty. */
struct recent_stalls {
    struct history *history;
    struct stacks *_Atomic stacks;                /* NULL unless they are captured */
    struct kept_stall *stalls[RECENT_STALLS_MAX]; /* by id */
    size_t count;
    uint64_t log_debt_until, unlogged;
    struct trace_span scratch[RING_COUNT * RING_SPANS + STALL_SPANS_MAX];
};

/* The record of the turn that began at `start`, if it was last seen in progress; or NULL. */
struct kept_stall *recent_stalls_in_progress(const struct recent_stalls *recent, size_t worker,
                                             uint64_t start);
/* Adds a stall, or updates it if it was in progress. The oldest makes room. */
void recent_stalls_add(struct recent_stalls *recent, size_t worker, const struct meter *meter,
                       const struct stall *stall, bool in_progress);
/* Updates the stalls, and logs those that ended well before `now`. Returns whether any is left to
 * log. UINT64_MAX logs them all. */
bool recent_stalls_settle(struct recent_stalls *recent, uint64_t now);
const struct kept_stall *recent_stalls_find(const struct recent_stalls *recent, int64_t id);
void recent_stalls_destroy(struct recent_stalls *recent);

/* Any thread. Calls `visit` with the stall as the history has it. False without memory. */
bool kept_stall_as_row(const struct kept_stall *kept, stall_visitor *visit, void *arg);

extern const char *const span_kind_names[];
const char *span_name(const struct trace_span *span);
/* Sorts by start, outer before inner, and drops repeats. Returns how many are left. */
size_t spans_sort(struct trace_span *spans, size_t count);
