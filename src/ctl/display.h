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
