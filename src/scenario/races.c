/* An order is a race if a delay of a few milliseconds, at any one point, changes the output.
 *
 * Trying every point would take too long, so a run notes its close calls. It keeps an ideal clock,
 * on which only `busy` and waiting take time. A point is a close call if, by that clock, a timer or
 * a pool job is within the delay of overtaking something else. The search then runs the scenario
 * again for each, with the delay there. So a race is only ever reported with two orders that really
 * came up, and a scenario without close calls runs once. */
#include "scenario/races.h"

#include "scenario/machine.h"

#include <stdlib.h>

enum { ENTRIES_SCANNED = 32, JITTER_BUDGET_MS = 4, TRIALS_AT_LEAST = 2 };

#define SEARCH_TIME NS_PER_S
#define LONGEST_RUN_SEARCHED (3 * NS_PER_S)

static uint32_t next_point(struct run *run)
{
    return run->races.points < UINT32_MAX ? ++run->races.points : UINT32_MAX;
}

static void add_close_call(struct run *run, uint32_t point, uint64_t settled_at)
{
    struct close_calls *calls = &run->result.close_calls;
    for (size_t i = 0; i < calls->count; i++)
        if (calls->points[i] == point)
            return;
    if (calls->count < CLOSE_CALLS_MAX) {
        run->races.settled_at[calls->count] = settled_at;
        calls->points[calls->count++] = point;
    }
}

static void delay_if_chosen(struct run *run, uint32_t point)
{
    if (point != run->options.delay_at)
        return;
    note_step(run, STEP_PAUSE, RACE_DELAY_MS * NS_PER_MS, "the machine loses %d ms here",
              RACE_DELAY_MS);
    spin(run, RACE_DELAY_MS * NS_PER_MS);
}

/* Timers count whole milliseconds, so a pause of up to one decides any race between them. */
static void jitter(struct run *run)
{
    struct races *races = &run->races;
    if (races->jitter_left >= NS_PER_MS && rand_r(&races->random) > RAND_MAX / 3) {
        uint64_t pause = (uint64_t)rand_r(&races->random) % NS_PER_MS;
        races->jitter_left -= pause;
        spin(run, pause);
    }
}

/* The oldest entries that wait for a phase. Returns their number. */
static size_t waiting_entries(const struct run *run, const struct entry *found[ENTRIES_SCANNED])
{
    if (run->result.close_calls.count == CLOSE_CALLS_MAX)
        return 0;
    size_t count = 0;
    size_t scanned = 0;
    list_each (node, &run->record.entries) {
        const struct entry *entry = container_of(node, struct entry, node);
        if (scanned++ == ENTRIES_SCANNED)
            break;
        if (entry->place < IN_TICKS)
            found[count++] = entry;
    }
    return count;
}

static bool soon_after(uint64_t ms, uint64_t other)
{
    return ms >= other && ms <= other + RACE_DELAY_MS;
}

static bool is_job(const struct entry *entry)
{
    return entry->point != 0;
}

/* A trial starts on a whole millisecond, so that its only delay is the one that was chosen. */
void race_at_start(struct run *run)
{
    run->races.random = run->options.jitter_seed;
    run->races.jitter_left = run->options.jitter_seed ? JITTER_BUDGET_MS * NS_PER_MS : 0;
    if (run->options.is_trial)
        spin(run, NS_PER_MS - clock_now() % NS_PER_MS);
}

/* Set later, this timer would come behind another, or miss the batch of one that is due with it.
 * The second cannot happen if this callback goes on to outlast them both. */
void race_before_timer(struct run *run, uint32_t delay_ms)
{
    uint32_t point = next_point(run);
    uint64_t due = run->races.ideal_ms + delay_ms;
    const struct entry *entries[ENTRIES_SCANNED];
    for (size_t i = 0, count = waiting_entries(run, entries); i < count; i++)
        if (soon_after(entries[i]->ideal_ms, due))
            add_close_call(run, point, entries[i]->ideal_ms == due ? due : UINT64_MAX);
    delay_if_chosen(run, point);
}

bool race_before_job(struct run *run, struct entry *entry)
{
    entry->point = next_point(run);
    if (entry->point == run->options.delay_at)
        note_step(run, STEP_PAUSE, RACE_DELAY_MS * NS_PER_MS, "this job takes %d ms longer",
                  RACE_DELAY_MS);
    return entry->point == run->options.delay_at;
}

void race_before_callback(struct run *run, const struct entry *entry)
{
    struct races *races = &run->races;
    if (entry->ideal_ms > races->ideal_ms)
        races->ideal_ms = entry->ideal_ms;
    for (size_t i = 0; entry->place < IN_TICKS && i < run->result.close_calls.count; i++)
        races->settled_at[i] = UINT64_MAX;
    jitter(run);
}

void race_after_callback(struct run *run)
{
    struct races *races = &run->races;
    jitter(run);
    if (!races->queues_changed)
        return;
    races->queues_changed = false;
    uint32_t point = next_point(run);
    const struct entry *entries[ENTRIES_SCANNED];
    size_t count = waiting_entries(run, entries);
    for (size_t i = 0; count > 1 && i < count; i++) {
        const struct entry *entry = entries[i];
        if (soon_after(entry->ideal_ms, races->ideal_ms) &&
            (entry->ideal_ms > races->ideal_ms || is_job(entry)))
            add_close_call(run, point, UINT64_MAX);
        for (size_t other = 0; is_job(entry) && other < count; other++)
            if (other != i && soon_after(entries[other]->ideal_ms, entry->ideal_ms))
                add_close_call(run, entry->point, UINT64_MAX);
    }
    delay_if_chosen(run, point);
}

void race_after_busy(struct run *run, uint32_t ms)
{
    struct races *races = &run->races;
    struct close_calls *calls = &run->result.close_calls;
    races->ideal_ms += ms;
    size_t kept = 0;
    for (size_t i = 0; i < calls->count; i++) {
        calls->points[kept] = calls->points[i];
        races->settled_at[kept] = races->settled_at[i];
        kept += races->settled_at[i] > races->ideal_ms;
    }
    calls->count = kept;
}

bool race_chance(struct run *run, const char *what)
{
    uint32_t point = next_point(run);
    add_close_call(run, point, UINT64_MAX);
    bool happens = run->options.jitter_seed ? rand_r(&run->races.random) < RAND_MAX / 3
                                            : point == run->options.delay_at;
    if (happens)
        note_step(run, STEP_PAUSE, 0, "%s", what);
    return happens;
}

static bool ran_to_its_end(const struct run_result *result)
{
    return result->status <= RUN_BAD_SCENARIO;
}

static uint64_t outcome_of(const struct run_result *result)
{
    return result->output_hash + result->status;
}

void race_search_begin(struct race_search *search, const struct run_result *first)
{
    *search = (struct race_search){
        .outcomes = {outcome_of(first)},
        .outcome_count = 1,
        .first_duration = first->duration,
    };
    if (ran_to_its_end(first) && first->duration <= LONGEST_RUN_SEARCHED)
        search->close_calls = first->close_calls;
}

/* The first run may itself have been delayed, so the second trial and the last have no delay. */
bool race_search_next(struct race_search *search, struct run_options *options)
{
    const struct close_calls *calls = &search->close_calls;
    size_t trial = search->trials++;
    if (calls->count == 0 || trial > calls->count + 1 ||
        search->outcome_count == RACE_OUTCOMES_MAX ||
        (trial >= TRIALS_AT_LEAST && search->spent + search->first_duration > SEARCH_TIME))
        return false;
    options->is_trial = true;
    options->delay_at =
        trial == 1 || trial > calls->count ? 0 : calls->points[trial ? trial - 1 : 0];
    /* The other order may never end. */
    uint32_t limit_ms = (uint32_t)((2 * search->first_duration + SEARCH_TIME) / NS_PER_MS);
    if (!options->time_limit_ms || options->time_limit_ms > limit_ms)
        options->time_limit_ms = limit_ms;
    return true;
}

bool race_search_note(struct race_search *search, const struct run_result *trial)
{
    search->spent += trial->duration;
    if (trial->status >= RUN_FAILED)
        search->close_calls.count = 0;
    if (!ran_to_its_end(trial))
        return false;
    for (size_t i = 0; i < search->outcome_count; i++)
        if (search->outcomes[i] == outcome_of(trial))
            return false;
    search->outcomes[search->outcome_count++] = outcome_of(trial);
    return true;
}
