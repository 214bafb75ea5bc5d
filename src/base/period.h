/* Instants, and the period between --since and --until, as users type them. */
#pragma once

#include "base/log.h"
#include "base/span.h"

/* Takes a date with optional time and zone, local without one. Gives ms since the epoch. */
bool timestamp_parse(struct span text, int64_t *instant);

/* Milliseconds since the epoch; -1 leaves that end open. */
struct period {
    int64_t since, until;
};

/* Either text may be NULL, "now", an age (10m, 1h30m), a local time of day (14:00, 14:00:30), or
 * a date with optional time and zone (2027-01-02 14:00, 2027-01-02T14:00:00.5Z). A time of day in
 * `since` is the last one up to `now`; in `until` it is the next one after that, or else today's.
 * `until` takes in the whole of the day, minute or second that it names. Returns 0 or -EINVAL. */
int period_parse(const char *since, const char *until, int64_t now, struct period *period,
                 struct error *error);
