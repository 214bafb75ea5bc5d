/* The steps of a live run, kept within bounds, and their JSON. */
#pragma once

#include "scenario/run.h"

#include <jansson.h>

/* All zeros is empty. It refers to the program. */
struct transcript {
    struct buffer steps;
    size_t notes, dropped;
};

extern const char *const step_kind_names[STEP_KIND_COUNT];
extern const char *const run_status_names[RUN_STATUS_COUNT];

/* Returns 0 or -ENOMEM. */
int transcript_add(struct transcript *transcript, const struct step *step);
/* In the shape that live.h gives. Returns NULL without memory. */
json_t *transcript_json(const struct transcript *transcript, const struct run_result *result,
                        size_t worker);
void transcript_free(struct transcript *transcript);
