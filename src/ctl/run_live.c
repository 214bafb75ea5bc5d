/* phasectl run --on: the client of POST /scenario. */
#include "base/clock.h"
#include "ctl/run.h"
#include "scenario/transcript.h"

#include <inttypes.h>
#include <stdio.h>

/* The daemon's own limit, which may be set to anything, is what ends a run. */
enum { PATIENCE_MS = 60 * 60 * 1000 };

int live_fetch(const struct run_target *target, uint32_t jitter_seed, struct buffer *reply)
{
    char path[96];
    snprintf(path, sizeof path, "/scenario?worker=%" PRIu64 "&jitter=%" PRIu32, target->worker,
             jitter_seed);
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

static bool replay_step(json_t *json, const struct run_options *options)
{
    struct step step;
    const char *kind;
    json_int_t iteration;
    json_int_t line;
    json_int_t queued_by;
    double ms;
    if (json_unpack(json, "{ss ss% sI ss sF sI sI ss%}", "kind", &kind, "text", &step.text.data,
                    &step.text.length, "iteration", &iteration, "phase", &step.phase, "ms", &ms,
                    "line", &line, "queued_by", &queued_by, "callback", &step.callback.data,
                    &step.callback.length) < 0)
        return false;
    step.kind = (enum step_kind)find_name(kind, step_kind_names, STEP_KIND_COUNT);
    step.iteration = (uint64_t)iteration;
    step.at = ns_of(ms);
    step.duration = ns_of(json_number_value(json_object_get(json, "duration_ms")));
    step.line = (uint32_t)line;
    step.queued_by = (uint32_t)queued_by;
    return options->on_step(&step, options->arg) == 0;
}

static bool replay(json_t *json, const struct run_options *options, struct run_result *result)
{
    const char *status;
    json_t *steps;
    if (json_unpack(json, "{ss so}", "status", &status, "steps", &steps) < 0)
        return false;
    for (size_t i = 0; i < json_array_size(steps); i++)
        if (!replay_step(json_array_get(steps, i), options))
            return false;
    const char *error = json_string_value(json_object_get(json, "error"));
    scenario_fault(&result->error,
                   (uint32_t)json_integer_value(json_object_get(json, "error_line")), "%s",
                   error ? error : "");
    result->status = (enum run_status)find_name(status, run_status_names, RUN_STATUS_COUNT);
    return result->status != RUN_STATUS_COUNT;
}

int live_replay(struct span reply, const struct run_options *options, struct run_result *result)
{
    json_t *json = json_loadb(reply.data, reply.length, 0, NULL);
    bool understood = replay(json, options, result);
    json_decref(json);
    return understood ? 0 : ctl_fail("cannot show the daemon's reply as a scenario's steps");
}
