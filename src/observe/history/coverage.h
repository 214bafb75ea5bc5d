/* When the server ran, what happened to it, and so how much of a period is on record. */
#pragma once

#include "observe/history/question.h"

struct run {
    int64_t since, until;
    bool stopped;
    size_t workers;
};

void run_write(struct database *db, const struct run *run);
/* `detail` may be NULL. */
void event_write(struct database *db, int64_t time, const char *event, const char *detail);

enum gap_reason { GAP_DOWN, GAP_NOT_RECORDED, GAP_DROPPED, GAP_REASON_COUNT };
enum { GAPS_LISTED = 50 };

struct gap {
    struct interval part;  /* within the period */
    struct interval whole; /* for GAP_DOWN */
    enum gap_reason reason;
    bool after_crash;
};

struct coverage {
    struct interval period;
    int64_t missing[GAP_REASON_COUNT];
    bool by_the_minute; /* some of its seconds have been dropped */
    size_t gap_count;
    struct gap gaps[GAPS_LISTED]; /* the longest, in order of time */
};

void coverage_read(struct database *db, struct interval period, int64_t now,
                   struct coverage *coverage);
bool coverage_is_none(const struct coverage *coverage);

/* Opens a JSON object with the members that every answer has. The events are those of `around`. */
void coverage_begin_answer(struct database *db, const struct coverage *coverage,
                           struct interval around, struct buffer *out);
/* Writes `prefix`, and then the members "since" and "until". */
void format_interval(struct buffer *out, const char *prefix, struct interval interval);
