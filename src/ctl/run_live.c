/* phasectl run --on: the client of POST /scenario. */
#include "base/clock.h"
#include "ctl/run.h"
#include "scenario/language.h"
#include "scenario/transcript.h"

#include <inttypes.h>
#include <stdio.h>

/* The daemon's own limit, which may be set to anything, is what ends a run. */
enum { PATIENCE_MS = 60 * 60 * 1000 };

int live_fetch(const struct run_target *target, const struct run_options *options, bool races,
               struct buffer *reply)
{
    char path[128];
    snprintf(path, sizeof path,
             "/scenario?worker=%" PRIu64 "&jitter=%" PRIu32 "&model=%s&races=%d&limit_ms=%" PRIu32,
             target->worker, options->jitter_seed, model_names[options->model], races,
             options->time_limit_ms ? options->time_limit_ms : UINT32_MAX);
    struct admin_call call = {
        .admin = target->admin,
        .method = "POST",
        .target = path,
        .body = buffer_span(&target->source),
        .timeout_ms = PATIENCE_MS,
    };
    struct admin_reply answer;
    struct error error;
    int err = admin_send(&call, &answer, &error);
    if (!err && answer.status != 200) {
        err = admin_refusal(&call, &answer, &error);
        buffer_free(&answer.body);
    }
    if (err)
        return admin_fail(err, &error);
    *reply = answer.body;
    return 0;
}

/* Returns `count` if it is none of them. */
static size_t find_name(const char *name, const char *const *names, size_t count)
{
    size_t index = 0;
    while (index < count && strcmp(name, names[index]) != 0)
        index++;
    return index;
}

static uint64_t ns_of(double ms)
{
    return ms > 0 && ms < 1e12 ? (uint64_t)(ms * NS_PER_MS) : 0;
}

static uint64_t count_in(const json_t *json, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(json, key));
}

static uint64_t ns_in(const json_t *json, const char *key)
{
    return ns_of(json_number_value(json_object_get(json, key)));
}

static struct span text_in(const json_t *json, const char *key)
{
    const json_t *text = json_object_get(json, key);
    return json_is_string(text) ? (struct span){json_string_value(text), json_string_length(text)}
                                : SPAN("");
}

static bool replay_step(const json_t *json, const struct run_options *options)
{
    const json_t *entry = json_object_get(json, "entry");
    struct step step = {
        .kind =
            (enum step_kind)find_name(text_in(json, "kind").data, step_kind_names, STEP_KIND_COUNT),
        .text = text_in(json, "text"),
        .callback = text_in(json, "callback"),
        .phase = text_in(json, "phase").data,
        .interrupts = json_string_value(json_object_get(json, "interrupts")),
        .iteration = count_in(json, "iteration"),
        .at = ns_in(json, "ms"),
        .duration = ns_in(json, "duration_ms"),
        .line = (uint32_t)count_in(json, "line"),
        .queued_by = (uint32_t)count_in(json, "queued_by"),
        .entry.id = count_in(entry, "id"),
        .entry.due = ns_in(entry, "due_ms"),
        .entry.place =
            (enum place)find_name(text_in(entry, "queue").data, place_names, PLACE_COUNT),
        .entry.label = text_in(entry, "label"),
        .entry.line = (uint32_t)count_in(entry, "line"),
        .entry.internal = json_is_true(json_object_get(entry, "internal")),
    };
    if (step.kind == STEP_KIND_COUNT || (step.entry.id && step.entry.place == PLACE_COUNT))
        return false;
    return options->on_step(&step, options->arg) == 0;
}

/* Only "steps" is sure to hold all of the output. */
static bool replay(const json_t *json, const struct run_options *options, struct run_result *result)
{
    const json_t *steps =
        json_object_get(json, count_in(json, "events_dropped") ? "steps" : "events");
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!replay_step(json_array_get(steps, i), options))
            return false;
    scenario_fault(&result->error, (uint32_t)count_in(json, "error_line"), "%s",
                   text_in(json, "error").data);
    result->end_line = (uint32_t)count_in(json, "end_line");
    if (span_equals(text_in(json, "setting"), SPAN("limit_ms")))
        result->setting = options->time_limit_name;
    else if (text_in(json, "setting").length)
        result->setting = "the daemon's scenario-time-limit";
    result->status = (enum run_status)find_name(text_in(json, "status").data, run_status_names,
                                                RUN_STATUS_COUNT);
    return json_is_array(steps) && result->status != RUN_STATUS_COUNT;
}

int live_replay(struct span reply, const struct run_options *options, struct outcomes *outcomes)
{
    json_t *json = json_loadb(reply.data, reply.length, 0, NULL);
    bool understood = replay(json, options, &outcomes->each[0].result);
    const json_t *others = json_object_get(json_object_get(json, "race"), "outcomes");
    for (size_t i = 0; understood && i < json_array_size(others) && i + 1 < RACE_OUTCOMES_MAX;
         i++) {
        struct outcome *other = &outcomes->each[outcomes->count++];
        understood =
            replay(json_array_get(others, i),
                   &(struct run_options){.on_step = outcome_add, .arg = other}, &other->result);
    }
    json_decref(json);
    return understood ? 0 : ctl_fail("cannot show the daemon's reply as a scenario's steps");
}
