/* The parameters of the admin endpoints. */
#pragma once

#include "base/period.h"

enum query_key {
    QUERY_WINDOW = 1 << 0,
    QUERY_SINCE = 1 << 1,
    QUERY_UNTIL = 1 << 2,
    QUERY_AT = 1 << 3,
    QUERY_WORKER = 1 << 4,
    QUERY_LIMIT = 1 << 5,
    QUERY_POINTS = 1 << 6,
    QUERY_BEFORE = 1 << 7,
    QUERY_ID = 1 << 8,
    QUERY_STALL = 1 << 9,
};

struct query {
    uint64_t window; /* 0 when not given */
    struct period period;
    bool is_moment;                  /* one time was given, as `at` or as both ends */
    size_t first_worker, end_worker; /* all of them, or one */
    bool names_worker;
    uint64_t limit, points; /* 0 when not given */
    uint64_t stall, before; /* ids, or 0 */
};

/* Takes the `allowed` keys; an empty value counts as none. A window may be as long as the history
 * where `since` is allowed too. Returns 0 or -EINVAL. */
int query_parse(struct span text, unsigned allowed, size_t worker_count, struct query *query,
                struct error *error);
