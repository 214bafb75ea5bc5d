/* Stalls in the database, and /stalls. */
#pragma once

#include "observe/history/question.h"

/* Text that may be missing is NULL. */
struct stall_row {
    int64_t id, since, until, worker;
    bool in_progress, unfinished; /* the latter if its run ended first */
    enum stall_cause cause;
    bool request_waited; /* the request is one that was delayed, and not the cause */
    uint64_t us, callback_us, cause_us[CAUSE_COUNT];
    uint64_t callbacks, delayed_requests, stack_samples;
    const char *phase, *callback, *request, *syscall;
    const char *phases, *stack, *timeline; /* JSON */
};

/* The three causes that a stall's `cause` and the metrics name. A quota is one way of being
 * descheduled, and a freeze one way of being blocked. */
static inline enum stall_cause broad_cause(enum stall_cause cause)
{
    return cause == CAUSE_THROTTLED ? CAUSE_DESCHEDULED
           : cause == CAUSE_STOPPED ? CAUSE_BLOCKED
                                    : cause;
}

/* Replaces any earlier form of the stall. */
void stall_row_write(struct database *db, const struct stall_row *row);
int64_t stall_rows_last_id(struct database *db);
/* Leaves the object open, and the timeline out. */
void stall_row_format(struct buffer *out, const struct stall_row *row);

/* The row's text is valid during the call. */
typedef void stall_visitor(const struct stall_row *row, void *arg);
/* Returns false if there is no such stall. */
bool stall_rows_find(struct database *db, int64_t id, stall_visitor *visit, void *arg);
/* The longest first. `cause` may be NULL for any. */
void stall_rows_longest(struct database *db, struct interval period, const char *cause,
                        int64_t limit, stall_visitor *visit, void *arg);

answer_fn answer_stalls;
