/* Turns the workers' counters into a sample each second, has its slow time blamed and its incidents
 * found, and hands it all to the history. */
#pragma once

#include "observe/history/history.h"
#include "observe/system/system.h"
#include "observe/why/incident.h"
#include "observe/window.h"

struct sampler;

/* The arguments must outlive it. Returns NULL without memory. */
struct sampler *sampler_new(const struct series *workers, size_t count, struct system_view *system,
                            struct history *history, int64_t started);
void sampler_free(struct sampler *sampler);

/* Takes over what earlier runs have learnt to be usual, once the history has told it. */
void sampler_recall_usual(struct sampler *sampler);

/* As blame_note_stall. */
void sampler_note_stall(struct sampler *sampler, size_t worker, const struct stall *stall,
                        uint64_t fresh);
/* Whether any was noted since the last sample. */
bool sampler_has_new_stalls(const struct sampler *sampler);
/* What the worker's thread has had since the last sample. */
struct worker_times sampler_times_since(struct sampler *sampler, size_t worker);
uint64_t sampler_last_at(const struct sampler *sampler);
/* Call with the workers' series just refreshed. `scratch` is overwritten. */
void sampler_take(struct sampler *sampler, struct window *scratch);
/* How many incidents of that cause have ended. */
uint64_t sampler_incidents(const struct sampler *sampler, enum why_cause cause);
