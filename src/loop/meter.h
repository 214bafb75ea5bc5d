/* What the loop tells about itself. The loop's thread makes all of these calls. */
#pragma once

#include "base/clock.h"
#include "base/span.h"
#include "loop/figures.h"
#include "loop/task.h"

enum { PHASE_COUNT = PH_PHASE_MICROTASK + 1 };

struct meter {
    uint64_t now; /* the last clock reading: when the running callback began */
    ph_phase phase;
    counter iterations;
    struct figure_block *blocks;
    counter phase_ns[PHASE_COUNT], wait_ns, jobs;
    counter busy_since;
    _Atomic(const char *) name;
    ph_phase outer;
};

/* Any thread: how long the loop has been kept from its events so far; 0 while it waits. */
uint64_t meter_stuck_for(const struct meter *meter);
/* Any thread: the name of the callback that is running, or NULL. */
const char *meter_running(const struct meter *meter);

/* Returns NULL without memory. */
struct meter *meter_new(void);
void meter_free(struct meter *meter);

/* Around ph_loop_run. */
void meter_run_begin(struct meter *meter);
void meter_run_end(struct meter *meter);

void meter_iteration_begin(struct meter *meter);
/* Around one pass of a phase that has something to do; an empty phase is not announced. */
void meter_phase_begin(struct meter *meter, ph_phase phase);
void meter_phase_end(struct meter *meter);
/* Around a drain that has something to do, inside a phase or at the start of the run. */
void meter_drain_begin(struct meter *meter);
void meter_drain_end(struct meter *meter);
/* Around every callback. `phase` is the current one, or a tick queue within a drain. */
void meter_callback_begin(struct meter *meter, ph_phase phase, const char *name);
void meter_callback_end(struct meter *meter);
/* Around the call to the kernel, inside poll. `deadline` is when the wait should end at the
 * latest: 0 for one that does not sleep, UINT64_MAX for never. */
void meter_wait_begin(struct meter *meter, uint64_t deadline);
void meter_wait_end(struct meter *meter);

/* Before a timer's callback. */
void meter_timer_due(struct meter *meter, uint64_t deadline);
void meter_job_submitted(struct meter *meter, const struct job *job);
void meter_job_cancelled(struct meter *meter, const struct job *job);
/* Before the job's `done`. */
void meter_job_finished(struct meter *meter, const struct job *job);

/* From within a callback: */
/* It turns out to be doing `name`, such as a TLS handshake. */
void meter_rename(struct meter *meter, const char *name);
/* It is handling an event that reached the kernel, or was posted, at `arrived_at`. */
void meter_event_arrived(struct meter *meter, uint64_t arrived_at);
/* It starts on a request. The spans are valid only during this call. */
void meter_request(struct meter *meter, struct span method, struct span target,
                   uint64_t arrived_at);
