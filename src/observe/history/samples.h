/* Samples in the database. Each second is kept, and again within its minute and its hour, so that a
 * long period is read from few rows. One worker's own samples are kept from the minute up. */
#pragma once

#include "observe/history/database.h"
#include "observe/history/details.h"

enum step { STEP_SECOND = 1, STEP_MINUTE = 60, STEP_HOUR = 3600 };

/* What the table `dropped` may name, besides the tables stalls and incidents. */
#define DROPPED_QUIET_SECONDS "quiet seconds"
#define DROPPED_WORKER_MINUTES "worker minutes"
#define DROPPED_SECONDS "seconds"
#define DROPPED_MINUTES "minutes"
#define DROPPED_EVERYTHING "everything"

/* `worker` may be ALL_WORKERS. */
void samples_write(struct database *db, enum step step, int worker, const struct sample *sample);
void samples_write_details(struct database *db, enum step step, int64_t until,
                           const struct details *details);

struct sample_reader {
    struct database *db;
    int worker;
    bool only_notable; /* the quiet seconds need not be there */
    void (*visit)(struct sample_reader *reader, enum step step, const struct sample *sample);
};

/* Visits samples that cover the period once, oldest first: those of `step` that lie within it,
 * and finer ones for the rest. Where the finer ones have been dropped, it takes a coarser one,
 * which may reach beyond the period. */
void samples_read(struct sample_reader *reader, enum step step, int64_t since, int64_t until);

/* Adds up all workers over the period. `details` may be NULL. An incident's seconds may be kept
 * where the others are not. */
void samples_sum(struct database *db, int64_t since, int64_t until, bool is_incident,
                 struct sample *sum, struct details *details);

bool db_has_dropped(struct database *db, const char *what, int64_t since, int64_t until);
