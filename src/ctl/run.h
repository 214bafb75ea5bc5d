/* phasectl run. */
#pragma once

#include "ctl/ctl.h"
#include "scenario/races.h"

command_fn run_command;

/* A scenario and where it runs. */
struct run_target {
    const char *file;
    struct buffer source;
    struct program program;
    const char *admin; /* NULL to run it here */
    uint64_t worker;
};

/* What one run logged, as far as it is kept, and how it ended. All zeros is empty. */
struct outcome {
    struct buffer output;
    bool cut;
    size_t rejections; /* that it survived */
    struct run_result result;
};

/* A run's own outcome, then the others that a race gave. */
struct outcomes {
    struct outcome each[RACE_OUTCOMES_MAX];
    size_t count;
};

/* run_outcomes.c */

/* An on_step, whose arg is the outcome. */
int outcome_add(const struct step *step, void *arg);
void outcomes_free(struct outcomes *outcomes);
/* Says that the order is a race, and shows each outcome, unless there is only one. */
void describe_race(struct buffer *out, const char *subject, const struct outcomes *outcomes);
/* The models side by side. One that has no outcome is left out. */
void describe_models(struct buffer *out, const struct outcomes by_model[MODEL_COUNT]);

/* run_explain.c */

enum { EXPLAINED_ENTRIES_MAX = 256 };

/* Start it as zeros, but for `shows_queues`. */
struct explainer {
    bool shows_queues;
    size_t lengths[PLACE_COUNT];
    size_t entry_count; /* it knows the oldest entries, and only counts the rest */
    struct explained_entry {
        uint64_t id, due;
        enum place place;
        char text[96];
    } entries[EXPLAINED_ENTRIES_MAX];
};

void explain_heading(struct buffer *out);
void explain_step(struct explainer *explainer, struct buffer *out, const struct step *step);

/* run_live.c. Both return 0, or an exit code, once reported. */

/* Posts the scenario. After 0, the caller frees `reply`. */
int live_fetch(const struct run_target *target, const struct run_options *options, bool races,
               struct buffer *reply);
/* Reads such a reply as if the run, and its search for races, had been here. */
int live_replay(struct span reply, const struct run_options *options, struct outcomes *outcomes);

/* run_tally.c */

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
