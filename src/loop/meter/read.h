/* Reading a loop's meter from any thread, without waking the loop or waiting for it.
 *
 * The readings include the span in progress. That is an estimate, which the next reading may undo
 * by a little: a reader that needs counters keeps the greatest values that it has seen. */
#pragma once

#include "loop/meter/meter.h"

/* The time in each account up to `now`. Together they make the meter's age. */
void meter_read_accounts(const struct meter *meter, uint64_t now, uint64_t ns[ACCOUNT_COUNT]);

/* For each bucket, the time during which an arriving event would have waited that long. Bucket 0
 * takes sleep, and waits under a microsecond. */
void meter_read_lag(const struct meter *meter, uint64_t now, uint64_t ns[HISTOGRAM_BUCKETS]);

/* Returns NULL past the last one. */
const struct operation_figures *meter_operation(const struct meter *meter, size_t index);

/* Returns NULL if the loop keeps no such figures. */
const void *meter_find_figures(const struct meter *meter, const struct figure_table *table);

/* Makes the caller the loop's one watcher. Returns -EBUSY, another -errno, or an eventfd that is
 * written at each stall. It belongs to the meter. */
int meter_watch(struct meter *meter);
void meter_unwatch(struct meter *meter);
/* For the watcher. Returns false if no stall is queued. */
bool meter_take_stall(struct meter *meter, struct stall *stall);
/* Updates the count of requests that a stall delayed, unless the meter has forgotten that stall. */
void meter_read_delayed(const struct meter *meter, const struct stall *stall, uint64_t *delayed);
/* If the stall names no request, names the first that it has delayed since it was taken. */
void meter_name_delayed(const struct meter *meter, struct stall *stall);
/* The request of the running callback, if any. It is whole only while the loop is stuck. */
struct request_text meter_running_request(const struct meter *meter);
