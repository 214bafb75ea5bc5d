/* phasectl run. */
#pragma once

#include "ctl/ctl.h"
#include "scenario/run.h"

command_fn run_command;

/* A scenario and where it runs. */
struct run_target {
    const char *file;
    struct buffer source;
    struct program program;
    const char *admin; /* NULL to run it here */
    uint64_t worker;
};

/* Posts the scenario. Returns 0, and the caller frees `reply`; or an exit code, once reported. */
int live_fetch(const struct run_target *target, uint32_t jitter_seed, struct buffer *reply);
/* Reads such a reply as if the run had been here. Returns 0, or an exit code, once reported. */
int live_replay(struct span reply, const struct run_options *options, struct run_result *result);

/* How often each order came up. All zeros is empty. */
struct tally {
    struct order *orders;
    size_t order_count, runs;
};

/* Counts a run whose output was `key`. The first such run's `shown` stands for them all. Returns
 * false without memory. */
bool tally_add(struct tally *tally, struct span key, struct span shown);
/* Prints the most frequent first. */
void tally_print(struct tally *tally);
void tally_free(struct tally *tally);
