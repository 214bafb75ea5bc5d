/* What the loop tells about itself. The loop's thread makes these calls, unless one says otherwise.
 *
 * The loop passes in each reading of its clock, and all time since the last one goes to one
 * account: a phase, or the wait. A turn runs from one look at the kernel's events to the next.
 * The meter only watches: nothing that the loop or the server does depends on it. */
#pragma once

#include "base/clock.h"
#include "base/list.h"
#include "base/span.h"
#include "loop/meter/figures.h"
#include "loop/meter/recorder.h"
#include "loop/meter/stall.h"

enum { ACCOUNT_WAIT = PHASE_COUNT, ACCOUNT_COUNT };
enum { CALLBACK_NAMES_MAX = 128, NAME_SLOT_BITS = 8, OPERATIONS_MAX = 16 };

/* The callbacks of one name in one phase. */
struct callback_figures {
    const char *name;
    ph_phase phase;
    counter ns, calls;
    uint64_t turn, turn_ns; /* their time in the turn of that number */
};

struct operation_figures {
    const char *name;
    struct histogram wait, run;
};

struct job_times {
    uint64_t queued_at, started_at, finished_at;
    unsigned thread;
};

/* Where an account stood when a pass or a drain began. */
struct mark {
    uint64_t at, ns, calls;
};

/* Counters and atomics are for any thread to read: see read.h. */
struct meter {
    uint64_t now; /* the last clock reading: when the running callback began */
    ph_phase phase;
    _Atomic unsigned account;
    _Atomic(const char *) running;
    counter iterations;
    counter account_ns[ACCOUNT_COUNT], callbacks[PHASE_COUNT];
    counter busy_since; /* 0 while asleep */
    counter deadline;   /* of the sleep */
    uint64_t born_at;

    ph_phase outer_phase;
    struct mark pass, tick_pass, microtask_pass;
    struct turn turn;
    struct stall_watch stalls;

    struct name_slot {
        const char *name;
        struct callback_figures *figures;
    } name_slots[1 << NAME_SLOT_BITS];
    /* The first of these, one per phase, take the names for which there is no room. */
    struct callback_figures names[PHASE_COUNT + CALLBACK_NAMES_MAX];
    _Atomic size_t name_count;

    counter jobs; /* submitted and not finished */
    struct operation_figures *operations[OPERATIONS_MAX];
    _Atomic size_t operation_count;
    struct operation_figures other_operations;

    _Atomic(struct figure_block *) blocks;
    /* Turns by length: how many, and by how much in all they passed the bucket's lower bound. */
    struct {
        counter count, excess;
    } turns[HISTOGRAM_BUCKETS];
    struct histogram timer_lateness, passes[PHASE_COUNT];
    struct recorder recorder;
};

struct figure_block {
    struct figure_block *next;
    const struct figure_table *table;
    counter figures[];
};

/* Any thread: how long the loop has been kept from its events so far; 0 while it waits. */
uint64_t meter_stuck_for(const struct meter *meter);
/* Any thread: the name of the callback that is running, or NULL. */
const char *meter_running(const struct meter *meter);

/* Returns NULL without memory. */
struct meter *meter_new(uint64_t now);
void meter_free(struct meter *meter);

/* Around ph_loop_run. */
void meter_run_begin(struct meter *meter, uint64_t now);
void meter_run_end(struct meter *meter, uint64_t now);

void meter_iteration_begin(struct meter *meter);
/* Around one pass of a phase that has something to do; an empty phase is not announced. */
void meter_phase_begin(struct meter *meter, ph_phase phase);
void meter_phase_end(struct meter *meter);
/* Around a drain that has something to do, inside a phase or at the start of the run. */
void meter_drain_begin(struct meter *meter);
void meter_drain_end(struct meter *meter);
/* Around every callback. `phase` is the current one, or a tick queue within a drain. */
void meter_callback_begin(struct meter *meter, ph_phase phase, const char *name);
void meter_callback_end(struct meter *meter, uint64_t now);
/* Around the call to the kernel, inside poll. `deadline` is when the wait should end at the
 * latest: 0 for one that does not sleep, UINT64_MAX for never. */
void meter_wait_begin(struct meter *meter, uint64_t now, uint64_t deadline);
void meter_wait_end(struct meter *meter, uint64_t now);

/* Before a timer's callback. */
void meter_timer_due(struct meter *meter, uint64_t deadline);
void meter_job_submitted(struct meter *meter);
void meter_job_cancelled(struct meter *meter);
/* Before the job's `done`. */
void meter_job_finished(struct meter *meter, const char *name, const struct job_times *job);

/* From within a callback: */
/* It turns out to be doing `name`, such as a TLS handshake. */
void meter_rename(struct meter *meter, const char *name);
/* It is handling an event that reached the kernel, or was posted, at `arrived_at`. */
void meter_event_arrived(struct meter *meter, uint64_t arrived_at);
/* It starts on a request. Stalls show it as "ACTION OBJECT", so neither may hold a secret. The
 * spans are valid only during this call. */
void meter_request(struct meter *meter, struct span action, struct span object,
                   uint64_t arrived_at);
/* It goes on with a request that an earlier callback started. */
void meter_resume_request(struct meter *meter, struct span action, struct span object);
