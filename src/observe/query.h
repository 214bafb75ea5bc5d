/* The parameters of the admin endpoints. */
#pragma once

#include "base/log.h"
#include "base/span.h"

enum query_key {
    QUERY_WINDOW = 1 << 0,
    QUERY_SINCE = 1 << 1,
    QUERY_UNTIL = 1 << 2,
    QUERY_WORKER = 1 << 3,
    QUERY_LIMIT = 1 << 4,
    QUERY_ID = 1 << 5,
    QUERY_STALL = 1 << 6,
};

struct query {
    uint64_t window;                 /* 0 when not given */
    uint64_t since_ms, until_ms;     /* since the epoch, inclusive */
    size_t first_worker, end_worker; /* all of them, or one */
    uint64_t limit;
    uint64_t stall; /* an id, or 0 */
};

/* Takes the `allowed` keys; an empty value counts as none. Returns 0 or -EINVAL. */
int query_parse(struct span text, unsigned allowed, size_t worker_count, struct query *query,
                struct error *error);
