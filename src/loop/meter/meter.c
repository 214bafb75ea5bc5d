/* Accounting, on the loop's hottest path: no lock, no locked instruction and no system call. */
#include "loop/meter/meter.h"

#include <stdlib.h>

enum { NAME_PROBES = 4 };

/* Shorter callbacks and drains are left out of the flight recorder, and cause no stall. */
#define SLOW_CALLBACK (100 * NS_PER_US)

static const char other[] = "other";

struct meter *meter_new(uint64_t now)
{
    struct meter *meter = calloc(1, sizeof *meter);
    if (!meter)
        return NULL;
    meter->now = meter->born_at = now;
    meter->account = ACCOUNT_WAIT;
    meter->deadline = UINT64_MAX;
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        meter->names[phase].name = other;
        meter->names[phase].phase = phase;
    }
    meter->name_count = PHASE_COUNT;
    meter->other_operations.name = other;
    stall_watch_init(&meter->stalls);
    return meter;
}

void meter_free(struct meter *meter)
{
    for (struct figure_block *block; (block = meter->blocks);) {
        meter->blocks = block->next;
        free(block);
    }
    for (size_t i = 0; i < meter->operation_count; i++)
        free(meter->operations[i]);
    stall_watch_destroy(&meter->stalls);
    free(meter);
}

void *meter_figures(struct meter *meter, const struct figure_table *table)
{
    struct figure_block *block = meter->blocks;
    while (block && block->table != table)
        block = block->next;
    if (!block && (block = calloc(1, sizeof *block + table->size))) {
        block->table = table;
        block->next = meter->blocks;
        meter->blocks = block;
    }
    return block ? block->figures : NULL;
}

static void enter(struct meter *meter, ph_phase phase)
{
    meter->phase = phase;
    atomic_store_explicit(&meter->account, phase, memory_order_release);
}

/* Returns the time since the last clock reading. */
static uint64_t charge(struct meter *meter, unsigned account, uint64_t now)
{
    uint64_t elapsed = now - meter->now;
    meter->now = now;
    counter_add(&meter->account_ns[account], elapsed);
    return elapsed;
}

static void record(struct meter *meter, enum trace_kind kind, ph_phase phase, uint64_t start)
{
    const char *name = atomic_load_explicit(&meter->running, memory_order_relaxed);
    recorder_add(&meter->recorder,
                 (struct trace_span){start, meter->now - start, name, kind, phase});
}

static void begin_turn(struct meter *meter)
{
    struct turn *turn = &meter->turn;
    turn->number++;
    turn->previous_start = turn->start;
    turn->start = turn->slept_from = turn->first_ready = meter->now;
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        turn->phase_ns[phase] = counter_get(&meter->account_ns[phase]);
    turn->callbacks = turn->requests = turn->slowest.ns = 0;
    turn->slowest.request.length = 0;
    counter_set(&meter->busy_since, meter->now);
}

static void end_turn(struct meter *meter, uint64_t now)
{
    uint64_t tail = charge(meter, meter->phase, now);
    counter_set(&meter->busy_since, 0);
    record(meter, TRACE_TURN, meter->phase, meter->turn.start);
    stall_note_turn(meter, tail);
}

static void fall_asleep(struct meter *meter, uint64_t now, uint64_t deadline)
{
    end_turn(meter, now);
    counter_set(&meter->deadline, deadline);
    atomic_store_explicit(&meter->account, ACCOUNT_WAIT, memory_order_release);
}

static void wake_up(struct meter *meter, uint64_t now)
{
    charge(meter, ACCOUNT_WAIT, now);
    counter_set(&meter->deadline, UINT64_MAX);
    enter(meter, PH_PHASE_POLL);
    begin_turn(meter);
}

void meter_run_begin(struct meter *meter, uint64_t now)
{
    wake_up(meter, now);
    stall_run_begin(meter);
}

void meter_run_end(struct meter *meter, uint64_t now)
{
    fall_asleep(meter, now, UINT64_MAX);
    stall_run_end(meter);
}

void meter_iteration_begin(struct meter *meter)
{
    counter_add(&meter->iterations, 1);
}

static struct mark mark_of(const struct meter *meter, ph_phase phase)
{
    return (struct mark){meter->now, counter_get(&meter->account_ns[phase]),
                         counter_get(&meter->callbacks[phase])};
}

/* Returns the phase's own time since the mark, or 0 if it ran no callback. */
static uint64_t end_pass(struct meter *meter, ph_phase phase, const struct mark *mark)
{
    struct mark end = mark_of(meter, phase);
    if (end.calls == mark->calls)
        return 0;
    histogram_add(&meter->passes[phase], end.ns - mark->ns, 1);
    return end.ns - mark->ns;
}

void meter_phase_begin(struct meter *meter, ph_phase phase)
{
    enter(meter, phase);
    meter->pass = mark_of(meter, phase);
}

void meter_phase_end(struct meter *meter)
{
    if (end_pass(meter, meter->phase, &meter->pass))
        record(meter, TRACE_PHASE, meter->phase, meter->pass.at);
    /* Output leaves in check: a stall later in this turn does not delay those requests. */
    if (meter->phase == PH_PHASE_CHECK &&
        meter->now - meter->turn.start < counter_get(&meter->stalls.threshold) / 2)
        meter->turn.requests = 0;
}

void meter_drain_begin(struct meter *meter)
{
    meter->outer_phase = meter->phase;
    meter->tick_pass = mark_of(meter, PH_PHASE_NEXT_TICK);
    meter->microtask_pass = mark_of(meter, PH_PHASE_MICROTASK);
}

void meter_drain_end(struct meter *meter)
{
    uint64_t ticks = end_pass(meter, PH_PHASE_NEXT_TICK, &meter->tick_pass);
    uint64_t microtasks = end_pass(meter, PH_PHASE_MICROTASK, &meter->microtask_pass);
    if (ticks + microtasks >= SLOW_CALLBACK)
        record(meter, TRACE_PHASE, ticks > microtasks ? PH_PHASE_NEXT_TICK : PH_PHASE_MICROTASK,
               meter->tick_pass.at);
    enter(meter, meter->outer_phase);
}

/* Equal names at different addresses share their figures. */
static struct callback_figures *intern_name(struct meter *meter, ph_phase phase, const char *name)
{
    size_t count = meter->name_count;
    for (size_t i = 0; i < count; i++)
        if (meter->names[i].phase == phase && strcmp(meter->names[i].name, name) == 0)
            return &meter->names[i];
    if (count == COUNT_OF(meter->names))
        return &meter->names[phase];
    meter->names[count].name = name;
    meter->names[count].phase = phase;
    meter->name_count = count + 1;
    return &meter->names[count];
}

static struct callback_figures *find_name(struct meter *meter, ph_phase phase, const char *name)
{
    uint64_t key = (uint64_t)(uintptr_t)name * PHASE_COUNT + phase;
    size_t home = (key * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - NAME_SLOT_BITS);
    struct name_slot *slot = NULL;
    for (size_t probe = 0; probe < NAME_PROBES; probe++) {
        slot = &meter->name_slots[(home + probe) % COUNT_OF(meter->name_slots)];
        if (!slot->figures)
            break;
        if (slot->name == name && slot->figures->phase == phase)
            return slot->figures;
    }
    *slot = (struct name_slot){name, intern_name(meter, phase, name)};
    return slot->figures;
}

void meter_rename(struct meter *meter, const char *name)
{
    atomic_store_explicit(&meter->running, name ? name : other, memory_order_release);
}

void meter_callback_begin(struct meter *meter, ph_phase phase, const char *name)
{
    enter(meter, phase);
    meter_rename(meter, name);
    /* Ticks carry on the work of the callback that queued them, so they keep its request. */
    if (phase < PH_PHASE_NEXT_TICK)
        atomic_store_explicit(&meter->turn.serving, false, memory_order_relaxed);
    meter->turn.slow_request_ns = 0;
}

static void note_slowest(struct turn *turn, const char *name, uint64_t elapsed)
{
    turn->slowest.ns = elapsed;
    turn->slowest.name = name;
    turn->slowest.request.length = 0;
    if (elapsed < SLOW_CALLBACK)
        return;
    if (turn->slow_request_ns > elapsed / 2)
        turn->slowest.request = turn->slow_request;
    else if (turn->serving)
        turn->slowest.request = request_text_read(&turn->request);
}

void meter_callback_end(struct meter *meter, uint64_t now)
{
    struct turn *turn = &meter->turn;
    uint64_t elapsed = charge(meter, meter->phase, now);
    counter_add(&meter->callbacks[meter->phase], 1);
    turn->callbacks++;

    const char *name = atomic_load_explicit(&meter->running, memory_order_relaxed);
    struct callback_figures *named = find_name(meter, meter->phase, name);
    counter_add(&named->ns, elapsed);
    counter_add(&named->calls, 1);
    named->turn_ns = elapsed + (named->turn == turn->number ? named->turn_ns : 0);
    named->turn = turn->number;

    if (elapsed > turn->slowest.ns)
        note_slowest(turn, name, elapsed);
    if (elapsed >= SLOW_CALLBACK)
        record(meter, TRACE_CALLBACK, meter->phase, meter->now - elapsed);
}

/* A look that does not sleep is work: it belongs to poll, and to the turn that it ends. */
void meter_wait_begin(struct meter *meter, uint64_t now, uint64_t deadline)
{
    atomic_store_explicit(&meter->running, NULL, memory_order_relaxed);
    if (deadline)
        fall_asleep(meter, now, deadline);
}

void meter_wait_end(struct meter *meter, uint64_t now)
{
    if (counter_get(&meter->busy_since)) {
        end_turn(meter, now);
        begin_turn(meter);
    } else {
        uint64_t start = meter->now;
        uint64_t deadline = counter_get(&meter->deadline);
        wake_up(meter, now);
        record(meter, TRACE_WAIT, PH_PHASE_POLL, start);
        stall_note_sleep(meter, start, deadline);
    }
    meter->pass = mark_of(meter, PH_PHASE_POLL);
}

void meter_timer_due(struct meter *meter, uint64_t deadline)
{
    histogram_add(&meter->timer_lateness, ns_between(deadline, meter->now), 1);
}

void meter_job_submitted(struct meter *meter)
{
    counter_add(&meter->jobs, 1);
}

void meter_job_cancelled(struct meter *meter)
{
    counter_subtract(&meter->jobs, 1);
}

static struct operation_figures *find_operation(struct meter *meter, const char *name)
{
    size_t count = meter->operation_count;
    for (size_t i = 0; i < count; i++)
        if (strcmp(meter->operations[i]->name, name) == 0)
            return meter->operations[i];
    struct operation_figures *made = NULL;
    if (count == OPERATIONS_MAX || strcmp(name, other) == 0 || !(made = calloc(1, sizeof *made)))
        return &meter->other_operations;
    made->name = name;
    meter->operations[count] = made;
    meter->operation_count = count + 1;
    return made;
}

void meter_job_finished(struct meter *meter, const char *name, const struct job_times *job)
{
    name = name ? name : other;
    uint64_t run_time = job->finished_at - job->started_at;
    struct operation_figures *operation = find_operation(meter, name);
    counter_subtract(&meter->jobs, 1);
    histogram_add(&operation->wait, job->started_at - job->queued_at, 1);
    histogram_add(&operation->run, run_time, 1);
    recorder_add(&meter->recorder,
                 (struct trace_span){job->started_at, run_time, name, TRACE_JOB, job->thread});
    meter_event_arrived(meter, job->finished_at);
}
