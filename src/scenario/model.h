/* What differs between the three event loops. Each model is one file, and all run on phased's own
 * loop: its ticks, microtasks, promises, pool and sockets, and its phases to get their turn. */
#pragma once

#include "scenario/alarms.h"

/* A timer, an immediate, an animation frame callback or a posted message. */
struct timer {
    struct handle handle;
    uint32_t runs;
    bool cleared;

    /* For the model. */
    ph_timer *timer;
    ph_immediate *immediate;
    ph_promise *rejected; /* held, if this is a browser's task to report it */
    struct list node;
    struct alarm alarm;
    uint64_t start_ms, task_number;
    uint32_t nesting;
    bool has_fired, has_own_alarm;
};

struct loop_model {
    /* These are optional. The state starts as zeros; `end` comes once every timer is cleared. */
    size_t state_size;
    void (*begin)(struct run *run);
    void (*end)(struct run *run);
    void (*on_callback)(struct run *run);
    uint64_t (*iteration)(const struct run *run);

    void (*start)(struct timer *timer);
    void (*clear)(struct timer *timer);
    void (*unref)(struct timer *timer);
    void (*refresh)(struct timer *timer);

    bool survives_rejections;
    bool wraps_awaited;    /* in a new promise, which takes two more hops */
    bool accepts_all;      /* waiting connections in one iteration, not one */
    size_t bytes_per_trip; /* if readFile goes to the pool for each system call */
};

extern const struct loop_model node_model, node10_model, browser_model;

static inline bool timer_repeats(const struct timer *timer)
{
    return timer->handle.statement->verb == VERB_SET_INTERVAL;
}

/* Node's delay, which is never 0. */
static inline uint32_t node_delay(const struct timer *timer)
{
    return timer->handle.statement->ms ? timer->handle.statement->ms : 1;
}

/* timers.c */

/* Gives it a new entry, in place of any before. */
void timer_queue(struct timer *timer, enum place place, uint32_t delay_ms, uint64_t due);
/* Cancels it for good. This may free it. */
void timer_clear(struct timer *timer);

/* A callback takes these three calls, so that a model can re-arm an interval between them. */
void timer_enter(struct timer *timer);
void timer_run_block(struct timer *timer);
void timer_leave(struct timer *timer);

/* node.c: an immediate that is one of the loop's own. */
void immediate_start(struct timer *timer, ph_fn *on_check);
