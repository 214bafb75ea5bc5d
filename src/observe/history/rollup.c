#include "observe/history/rollup.h"

#include <stdlib.h>

struct rollup {
    size_t count; /* of samples in a level: the total, and then any workers */
    struct level {
        enum step step;
        struct sample *samples;
        struct details details;
    } minute, hour;
};

struct rollup *rollup_new(size_t worker_count)
{
    struct rollup *rollup = calloc(1, sizeof *rollup);
    if (!rollup)
        return NULL;
    rollup->count = worker_count > 1 ? 1 + worker_count : 1;
    rollup->minute.step = STEP_MINUTE;
    rollup->hour.step = STEP_HOUR;
    rollup->minute.samples = calloc(2 * rollup->count, sizeof(struct sample));
    if (!rollup->minute.samples) {
        free(rollup);
        return NULL;
    }
    rollup->hour.samples = rollup->minute.samples + rollup->count;
    return rollup;
}

void rollup_free(struct rollup *rollup)
{
    if (rollup)
        free(rollup->minute.samples);
    free(rollup);
}

static void close_level(struct rollup *rollup, struct level *level, struct database *db)
{
    if (!level->samples[0].until)
        return;
    for (size_t i = 0; i < rollup->count; i++) {
        samples_write(db, level->step, (int)i + ALL_WORKERS, &level->samples[i]);
        if (level == &rollup->minute)
            sample_add(&rollup->hour.samples[i], &level->samples[i]);
    }
    samples_write_details(db, level->step, level->samples[0].until, &level->details);
    if (level == &rollup->minute)
        details_add(&rollup->hour.details, &level->details);
    memset(level->samples, 0, rollup->count * sizeof *level->samples);
    details_clear(&level->details);
}

static bool ends_in_a_later_one(const struct level *level)
{
    int64_t length = level->step * MS_PER_S;
    return level->samples[0].since / length != level->samples[0].until / length;
}

void rollup_finish(struct rollup *rollup, struct database *db)
{
    close_level(rollup, &rollup->minute, db);
    close_level(rollup, &rollup->hour, db);
}

void rollup_add(struct rollup *rollup, struct database *db, const struct sample *total,
                const struct sample *workers, const struct details *details)
{
    struct level *minute = &rollup->minute;
    int64_t last =
        minute->samples[0].until ? minute->samples[0].until : rollup->hour.samples[0].until;
    if (last && total->since != last) /* the clock was set, or samples were lost */
        rollup_finish(rollup, db);

    samples_write(db, STEP_SECOND, ALL_WORKERS, total);
    sample_add(&minute->samples[0], total);
    for (size_t i = 1; i < rollup->count; i++)
        sample_add(&minute->samples[i], &workers[i - 1]);
    if (details) {
        samples_write_details(db, STEP_SECOND, total->until, details);
        details_add(&minute->details, details);
    }
    if (ends_in_a_later_one(minute))
        close_level(rollup, minute, db);
    if (ends_in_a_later_one(&rollup->hour))
        close_level(rollup, &rollup->hour, db);
}
