/* Finding out whether a scenario's order is a race, by running it again with one small delay. */
#pragma once

#include "scenario/run.h"

enum { RACE_DELAY_MS = 5, RACE_OUTCOMES_MAX = 4 };

struct race_search {
    struct close_calls close_calls;
    uint64_t outcomes[RACE_OUTCOMES_MAX]; /* the first run's comes first */
    size_t outcome_count, trials;
    uint64_t first_duration, spent;
};

void race_search_begin(struct race_search *search, const struct run_result *first);
/* Turns the first run's options into the next trial's. Returns false if the search is over. */
bool race_search_next(struct race_search *search, struct run_options *options);
/* Returns whether that trial's outcome is a new one. */
bool race_search_note(struct race_search *search, const struct run_result *trial);

/* For the run itself. */

struct entry;

void race_at_start(struct run *run);
void race_before_timer(struct run *run, uint32_t delay_ms);
/* Gives the entry its point. Returns whether this trial is the one that delays the job. */
bool race_before_job(struct run *run, struct entry *entry);
void race_before_callback(struct run *run, const struct entry *entry);
void race_after_callback(struct run *run);
void race_after_busy(struct run *run, uint32_t ms);
/* Something that is left to chance. Returns true in the one trial in which it happens. */
bool race_chance(struct run *run, const char *what);
