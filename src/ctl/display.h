/* The admin listener's JSON as lines for people. A missing figure reads as zero. */
#pragma once

#include "base/buffer.h"

#include <jansson.h>

struct display {
    struct buffer text;
    bool on_screen;      /* lines carry terminal.h's style marks, and tables are kept narrow */
    size_t worker_limit; /* if not 0, list only this many workers: those with the most lag */
};

/* The document from /stats. */
void display_stats(struct display *display, const json_t *stats);
/* The document from /stalls: oldest first, but newest first on screen. */
void display_stalls(struct display *display, const json_t *stalls);
/* The same, under the period that it covers and what is missing from it. */
void display_stalls_of_period(struct display *display, const json_t *stalls);
/* The documents from /why and /incidents. */
void display_why(struct display *display, const json_t *answer);
void display_incidents(struct display *display, const json_t *answer);

/* For the files that implement those. */
void display_period(struct display *display, const json_t *answer);
double number_at(const json_t *object, const char *key);
/* "-" if there is no such text. */
struct span text_at(const json_t *object, const char *key);
