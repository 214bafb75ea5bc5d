#include "scenario/transcript.h"

#include "base/format.h"
#include "scenario/language.h"

#include <errno.h>

/* The run itself limits its lines of output. */
enum { NOTES_MAX = 2000, EVENTS_MAX = 10000 };

const char *const step_kind_names[STEP_KIND_COUNT] = {
    "log",       "busy",  "wait",   "timer", "pool", "statement", "render",
    "rejection", "pause", "queued", "moved", "run",  "cancelled", "waiting"};
const char *const place_names[PLACE_COUNT] = {"timers", "pool",   "poll",  "immediates", "close",
                                              "tasks",  "frames", "ticks", "microtasks"};
const char *const run_status_names[RUN_STATUS_COUNT] = {
    "ok", "unhandled_rejection", "bad_scenario", "limit", "failed", "stopped"};

/* The arrays of the JSON that a step is in. */
enum { AMONG_LINES = 1, AMONG_STEPS = 2, AMONG_EVENTS = 4 };

struct kept_step {
    struct step step;
    unsigned among;
    char note[STEP_NOTE_SIZE];
};

static bool has_room(size_t *kept, size_t *dropped, size_t most)
{
    bool fits = *kept < most;
    ++*(fits ? kept : dropped);
    return fits;
}

int transcript_add(struct transcript *transcript, const struct step *step)
{
    struct kept_step kept = {.step = *step};
    if (step->kind == STEP_LOG)
        kept.among = AMONG_LINES | AMONG_STEPS;
    else if (step->kind <= STEP_POOL &&
             has_room(&transcript->notes, &transcript->notes_dropped, NOTES_MAX))
        kept.among = AMONG_STEPS;
    if (has_room(&transcript->events, &transcript->events_dropped, EVENTS_MAX))
        kept.among |= AMONG_EVENTS;
    if (!kept.among)
        return 0;
    if (step->kind != STEP_LOG)
        put_span(kept.note, step->text);
    struct span bytes = {(const char *)&kept, sizeof kept};
    return buffer_append(&transcript->steps, bytes) ? 0 : -ENOMEM;
}

void transcript_free(struct transcript *transcript)
{
    buffer_free(&transcript->steps);
    *transcript = (struct transcript){0};
}

static void write_ms(struct buffer *out, const char *prefix, uint64_t ns)
{
    format_ms(out, prefix, ns - ns % NS_PER_US);
}

static void write_line_or_null(struct buffer *out, const char *prefix, uint32_t line)
{
    if (line)
        format_count(out, prefix, line);
    else
        format_string(out, prefix, NULL);
}

static void write_entry(struct buffer *out, const struct step_entry *entry)
{
    format_count(out, ",\"entry\":{\"id\":", entry->id);
    format_string(out, ",\"queue\":", place_names[entry->place]);
    format_json_text(out, ",\"label\":", entry->label);
    format_count(out, ",\"line\":", entry->line);
    format_count(out, ",\"queued_by\":", entry->queued_by);
    if (entry->due)
        write_ms(out, ",\"due_ms\":", entry->due);
    else
        format_string(out, ",\"due_ms\":", NULL);
    format_flag(out, ",\"internal\":", entry->internal);
    format_text(out, "}");
}

static void write_step(struct buffer *out, const struct kept_step *kept)
{
    const struct step *step = &kept->step;
    format_string(out, "{\"kind\":", step_kind_names[step->kind]);
    format_json_text(out, ",\"text\":", step->kind == STEP_LOG ? step->text : span_of(kept->note));
    format_count(out, ",\"iteration\":", step->iteration);
    format_string(out, ",\"phase\":", step->phase);
    format_string(out, ",\"interrupts\":", step->interrupts);
    write_ms(out, ",\"ms\":", step->at);
    write_ms(out, ",\"duration_ms\":", step->duration);
    format_count(out, ",\"line\":", step->line);
    format_count(out, ",\"queued_by\":", step->queued_by);
    format_json_text(out, ",\"callback\":", step->callback);
    if (step->entry.id)
        write_entry(out, &step->entry);
    format_text(out, "}");
}

static void write_steps(struct buffer *out, const char *prefix, const struct transcript *transcript,
                        unsigned among)
{
    format_text(out, prefix);
    const struct kept_step *kept = (const void *)transcript->steps.data;
    for (size_t i = 0, written = 0; i < transcript->steps.length / sizeof *kept; i++) {
        if (kept[i].among & among) {
            format_text(out, written++ ? "," : "");
            write_step(out, &kept[i]);
        }
    }
    format_text(out, "]");
}

static void write_matching_verbs(struct buffer *out, const struct scenario_error *error)
{
    format_text(out, error->is_javascript ? ",\"matching_verbs\":[" : ",\"matching_verbs\":null");
    for (size_t verb = 0, written = 0; verb < VERB_COUNT; verb++) {
        if (error->matching_verbs & VERB_BIT(verb)) {
            format_text(out, written++ ? "," : "");
            format_string(out, "{\"javascript\":", syntaxes[verb].javascript);
            format_string(out, ",\"usage\":", syntaxes[verb].usage);
            format_text(out, "}");
        }
    }
    format_text(out, error->is_javascript ? "]" : "");
}

void transcript_write(const struct transcript *transcript, struct buffer *out)
{
    const struct run_result *result = &transcript->result;
    write_ms(out, "\"ms\":", result->duration);
    format_string(out, ",\"status\":", run_status_names[result->status]);
    if (result->status == RUN_OK)
        format_string(out, ",\"error\":", NULL);
    else
        format_json_text(out, ",\"error\":", span_of(result->error.text));
    write_line_or_null(out, ",\"error_line\":", result->error.line);
    write_line_or_null(out, ",\"end_line\":", result->end_line);
    format_string(out, ",\"setting\":", result->setting);
    write_matching_verbs(out, &result->error);
    write_steps(out, ",\"lines\":[", transcript, AMONG_LINES);
    write_steps(out, ",\"steps\":[", transcript, AMONG_STEPS);
    format_count(out, ",\"steps_dropped\":", transcript->notes_dropped);
    write_steps(out, ",\"events\":[", transcript, AMONG_EVENTS);
    format_count(out, ",\"events_dropped\":", transcript->events_dropped);
}
