#include "loop/meter.h"

#include <stdlib.h>

struct figure_block {
    struct figure_block *next;
    const struct figure_table *table;
    counter figures[];
};

struct meter *meter_new(void)
{
    struct meter *meter = calloc(1, sizeof *meter);
    if (meter)
        meter->now = clock_now();
    return meter;
}

void meter_free(struct meter *meter)
{
    for (struct figure_block *block; (block = meter->blocks);) {
        meter->blocks = block->next;
        free(block);
    }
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

uint64_t meter_stuck_for(const struct meter *meter)
{
    uint64_t since = counter_get(&meter->busy_since);
    return since ? clock_now() - since : 0;
}

const char *meter_running(const struct meter *meter)
{
    return counter_get(&meter->busy_since) ? meter->name : NULL;
}

static void charge(struct meter *meter, counter *account)
{
    uint64_t now = clock_now();
    counter_add(account, now - meter->now);
    meter->now = now;
}

void meter_run_begin(struct meter *meter)
{
    meter_wait_end(meter);
}

void meter_run_end(struct meter *meter)
{
    meter_wait_begin(meter, UINT64_MAX);
}

void meter_iteration_begin(struct meter *meter)
{
    counter_add(&meter->iterations, 1);
}

void meter_phase_begin(struct meter *meter, ph_phase phase)
{
    meter->phase = phase;
}

void meter_drain_begin(struct meter *meter)
{
    meter->outer = meter->phase;
}

void meter_drain_end(struct meter *meter)
{
    meter->phase = meter->outer;
}

void meter_callback_end(struct meter *meter)
{
    charge(meter, &meter->phase_ns[meter->phase]);
}

void meter_wait_end(struct meter *meter)
{
    charge(meter, &meter->wait_ns);
    counter_set(&meter->busy_since, meter->now);
}

void meter_job_submitted(struct meter *meter, const struct job *job)
{
    (void)job;
    counter_add(&meter->jobs, 1);
}

void meter_job_cancelled(struct meter *meter, const struct job *job)
{
    (void)job;
    counter_subtract(&meter->jobs, 1);
}

void meter_job_finished(struct meter *meter, const struct job *job)
{
    meter_job_cancelled(meter, job);
}

void meter_callback_begin(struct meter *meter, ph_phase phase, const char *name)
{
    atomic_store_explicit(&meter->name, name, memory_order_relaxed);
    meter->phase = phase;
}

void meter_wait_begin(struct meter *meter, uint64_t deadline)
{
    (void)deadline;
    meter_callback_end(meter);
    counter_set(&meter->busy_since, 0);
}

/* Passes, names and arrivals are not recorded yet. */

void meter_phase_end(struct meter *meter)
{
    (void)meter;
}

void meter_timer_due(struct meter *meter, uint64_t deadline)
{
    (void)meter, (void)deadline;
}

void meter_rename(struct meter *meter, const char *name)
{
    (void)meter, (void)name;
}

void meter_event_arrived(struct meter *meter, uint64_t arrived_at)
{
    (void)meter, (void)arrived_at;
}

void meter_request(struct meter *meter, struct span method, struct span target, uint64_t arrived_at)
{
    (void)meter, (void)method, (void)target, (void)arrived_at;
}
