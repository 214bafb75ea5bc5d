/* phasectl run --explain: a row for each step, and with --queues what is waiting meanwhile. */
#include "base/clock.h"
#include "ctl/run.h"
#include "scenario/transcript.h"

#include <inttypes.h>
#include <stdio.h>

#define COLUMNS "%4s  %-9s %8s  %-26s %4s  "

enum { ENTRIES_SHOWN = 5, QUEUES_INDENT = 26 };

void explain_heading(struct buffer *out)
{
    buffer_printf(out, COLUMNS "OUTPUT\n", "ITER", "PHASE", "MS", "QUEUED BY", "LINE");
}

static void begin_row(struct buffer *out, const struct step *step)
{
    char iteration[24];
    char ms[24];
    char queued_by[96] = "";
    char line[16] = "";
    snprintf(iteration, sizeof iteration, "%" PRIu64, step->iteration);
    snprintf(ms, sizeof ms, "%.1f", (double)step->at / NS_PER_MS);
    if (step->queued_by)
        snprintf(queued_by, sizeof queued_by, "line %" PRIu32 ": %.*s", step->queued_by,
                 WORD(step->callback));
    if (step->line)
        snprintf(line, sizeof line, "%" PRIu32, step->line);
    buffer_printf(out, COLUMNS, iteration, step->phase, ms, queued_by, line);
}

static void add_entry(struct explainer *explainer, const struct step_entry *entry)
{
    explainer->lengths[entry->place]++;
    if (explainer->entry_count == EXPLAINED_ENTRIES_MAX)
        return;
    /* Timers go by when they are due, and the last to close is the first to be told. */
    size_t at = entry->place == IN_CLOSE ? 0 : explainer->entry_count;
    for (size_t i = at; entry->place == IN_TIMERS && i > 0; i--)
        if (explainer->entries[i - 1].place == IN_TIMERS &&
            explainer->entries[i - 1].due > entry->due)
            at = i - 1;
    struct explained_entry *added = &explainer->entries[at];
    memmove(added + 1, added, (explainer->entry_count++ - at) * sizeof *added);
    *added = (struct explained_entry){entry->id, entry->due, entry->place, ""};
    snprintf(added->text, sizeof added->text, "line %" PRIu32 ": %s%.*s", entry->line,
             entry->internal ? "a hop of " : "", WORD(entry->label));
}

static void remove_entry(struct explainer *explainer, uint64_t id, enum place place)
{
    explainer->lengths[place]--;
    for (size_t i = 0; i < explainer->entry_count; i++) {
        struct explained_entry *entry = &explainer->entries[i];
        if (entry->id == id) {
            memmove(entry, entry + 1, (--explainer->entry_count - i) * sizeof *entry);
            return;
        }
    }
}

static void list_queue(const struct explainer *explainer, struct buffer *out, enum place place)
{
    size_t shown = 0;
    buffer_printf(out, "%*s| %-10s ", QUEUES_INDENT - 1, "", place_names[place]);
    for (size_t i = 0; i < explainer->entry_count && shown < ENTRIES_SHOWN; i++) {
        const struct explained_entry *entry = &explainer->entries[i];
        if (entry->place != place)
            continue;
        buffer_printf(out, "%s%s", shown++ ? "; " : "", entry->text);
        if (place == IN_TIMERS)
            buffer_printf(out, ", due at %.1f ms", (double)entry->due / NS_PER_MS);
    }
    if (shown < explainer->lengths[place])
        buffer_printf(out, "%s%zu more", shown ? "; " : "", explainer->lengths[place] - shown);
    buffer_append(out, SPAN("\n"));
}

/* The queues are shown as the loop finds them, just before it picks a callback. */
static void explain_entry(struct explainer *explainer, struct buffer *out, const struct step *step)
{
    const struct step_entry *entry = &step->entry;
    for (enum place place = 0; step->kind == STEP_RUN && place < PLACE_COUNT; place++)
        if (explainer->lengths[place])
            list_queue(explainer, out, place);
    if (step->kind == STEP_MOVED)
        remove_entry(explainer, entry->id, entry->place == IN_POLL ? IN_POOL : IN_TIMERS);
    else if (step->kind != STEP_QUEUED)
        remove_entry(explainer, entry->id, entry->place);
    if (step->kind == STEP_QUEUED || step->kind == STEP_MOVED) {
        add_entry(explainer, entry);
        return;
    }
    begin_row(out, step);
    if (step->kind != STEP_RUN)
        buffer_printf(out, "(line %" PRIu32 " %.*s)\n", entry->line, WORD(step->text));
    else if (step->interrupts)
        buffer_printf(out, "(runs, interrupting %s)\n", step->interrupts);
    else
        buffer_printf(out, "(runs)\n");
}

void explain_step(struct explainer *explainer, struct buffer *out, const struct step *step)
{
    if (step->entry.id && explainer->shows_queues)
        explain_entry(explainer, out, step);
    if (step->entry.id || step->kind == STEP_STATEMENT ||
        (step->kind == STEP_REJECTION && !explainer->shows_queues))
        return;
    begin_row(out, step);
    buffer_printf(out, step->kind == STEP_LOG ? "%.*s\n" : "(%.*s)\n", (int)step->text.length,
                  step->text.data);
}
