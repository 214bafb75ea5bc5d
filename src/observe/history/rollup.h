/* Writes each second to the database, and adds it to its minute and its hour. */
#pragma once

#include "observe/history/samples.h"

struct rollup;

/* Returns NULL without memory. */
struct rollup *rollup_new(size_t worker_count);
void rollup_free(struct rollup *rollup);

/* `workers` has each worker's sample if there are several. `details` may be NULL. */
void rollup_add(struct rollup *rollup, struct database *db, const struct sample *total,
                const struct sample *workers, const struct details *details);
/* Writes the minute and the hour so far, at the end of a run. After a crash there is no need:
 * samples_read takes the seconds instead. */
void rollup_finish(struct rollup *rollup, struct database *db);
