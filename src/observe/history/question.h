/* What is asked of the history. An answer is JSON, the same over HTTP and from phasectl. */
#pragma once

#include "base/period.h"
#include "observe/history/database.h"

struct history_question {
    int64_t now;
    struct period period; /* both ends belong to it */
    bool is_moment;       /* it names a time, such as a minute, and not the limits of the answer */
    int worker;           /* or ALL_WORKERS */
    size_t worker_count;
    int64_t limit, points; /* 0 for the default */
    int64_t stall, before; /* ids, or 0 */
};

/* Appends the answer. Returns 0, -ENOENT for an unknown stall, or -ENOMEM. The caller then checks
 * the database for a failure. */
typedef int answer_fn(struct database *db, const struct history_question *question,
                      struct buffer *out);

/* From `since` up to, but not including, `until`. */
struct interval {
    int64_t since, until;
};

/* Closes the period's open ends: it ends now at the latest, and is `length` long without a start.
 */
static inline struct interval question_interval(const struct history_question *question,
                                                int64_t length)
{
    struct period period = question->period;
    int64_t until = period.until < 0 ? question->now : earlier(period.until, question->now);
    int64_t since = period.since < 0 ? later(until - length, 0)
                                     : earlier(period.since, INT64_MAX / (int64_t)NS_PER_MS);
    return (struct interval){since, later(since, until) + 1};
}

static inline struct interval interval_overlap(struct interval a, struct interval b)
{
    int64_t since = later(a.since, b.since);
    return (struct interval){since, later(since, earlier(a.until, b.until))};
}

static inline int64_t interval_length(struct interval interval)
{
    return interval.until - interval.since;
}
