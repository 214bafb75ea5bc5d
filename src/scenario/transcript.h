/* The steps of a live run, kept within bounds, and their JSON. */
#pragma once

#include "scenario/run.h"

/* All zeros is empty. It refers to the program. */
struct transcript {
    struct buffer steps;
    size_t notes, notes_dropped, events, events_dropped;
    struct run_result result;
};

extern const char *const step_kind_names[STEP_KIND_COUNT];
extern const char *const place_names[PLACE_COUNT];
extern const char *const run_status_names[RUN_STATUS_COUNT];

/* Returns 0 or -ENOMEM. */
int transcript_add(struct transcript *transcript, const struct step *step);
/* Appends the members that describe the run, without braces around them. */
void transcript_write(const struct transcript *transcript, struct buffer *out);
void transcript_free(struct transcript *transcript);
