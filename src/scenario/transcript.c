#include "scenario/transcript.h"

#include "base/clock.h"
#include "base/format.h"

#include <errno.h>

enum { NOTES_MAX = 2000 }; /* the run itself limits its lines of output */

const char *const step_kind_names[STEP_KIND_COUNT] = {"log", "busy", "wait", "timer", "pool"};
const char *const run_status_names[RUN_STATUS_COUNT] = {"ok", "unhandled_rejection", "bad_scenario",
                                                        "limit", "failed"};

struct kept_step {
    struct step step;
    char note[STEP_NOTE_SIZE];
};

int transcript_add(struct transcript *transcript, const struct step *step)
{
    struct kept_step kept = {.step = *step};
    if (step->kind != STEP_LOG) {
        if (transcript->notes == NOTES_MAX) {
            transcript->dropped++;
            return 0;
        }
        transcript->notes++;
        put_span(kept.note, step->text);
    }
    struct span bytes = {(const char *)&kept, sizeof kept};
    return buffer_append(&transcript->steps, bytes) ? 0 : -ENOMEM;
}

void transcript_free(struct transcript *transcript)
{
    buffer_free(&transcript->steps);
}

/* A scenario's text need not be UTF-8, but JSON's must. */
static json_t *text_json(struct span text)
{
    json_t *json = json_stringn(text.data, text.length);
    struct buffer escaped = {0};
    char *room = json ? NULL : buffer_reserve(&escaped, PRINTABLE_GROWTH * text.length);
    if (room)
        json = json_stringn(room, (size_t)(put_printable(room, text) - room));
    buffer_free(&escaped);
    return json;
}

static double rounded_ms(uint64_t ns)
{
    uint64_t us = ns / NS_PER_US;
    return (double)us / 1000;
}

static json_t *step_json(const struct kept_step *kept)
{
    const struct step *step = &kept->step;
    return json_pack("{ss so sI ss sf sf sI sI so}", "kind", step_kind_names[step->kind], "text",
                     text_json(step->kind == STEP_LOG ? step->text : span_of(kept->note)),
                     "iteration", (json_int_t)step->iteration, "phase", step->phase, "ms",
                     rounded_ms(step->at), "duration_ms", rounded_ms(step->duration), "line",
                     (json_int_t)step->line, "queued_by", (json_int_t)step->queued_by, "callback",
                     text_json(step->callback));
}

json_t *transcript_json(const struct transcript *transcript, const struct run_result *result,
                        size_t worker)
{
    json_t *lines = json_array();
    json_t *steps = json_array();
    const struct scenario_error *error = &result->error;
    json_t *json =
        json_pack("{sI sf ss so so so so sI}", "worker", (json_int_t)worker, "ms",
                  rounded_ms(result->duration), "status", run_status_names[result->status], "error",
                  result->status == RUN_OK ? json_null() : text_json(span_of(error->text)),
                  "error_line", error->line ? json_integer(error->line) : json_null(), "lines",
                  lines, "steps", steps, "steps_dropped", (json_int_t)transcript->dropped);

    const struct kept_step *kept = (const void *)transcript->steps.data;
    for (size_t i = 0; json && i < transcript->steps.length / sizeof *kept; i++) {
        json_t *step = step_json(&kept[i]);
        if (json_array_append_new(steps, step) < 0 ||
            (kept[i].step.kind == STEP_LOG && json_array_append(lines, step) < 0)) {
            json_decref(json);
            json = NULL;
        }
    }
    return json;
}
