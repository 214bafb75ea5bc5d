/* Scenarios on a live worker, through the admin listener.
 *
 * GET /scenario/examples
 *   {"allowed": true, "examples": [{"name": "article1-slow-read", "text": "..."}]}
 *
 * POST /scenario?worker=0, with the scenario as the body. `limit_ms=N` lowers the time limit, and
 * `jitter=SEED` adds short random pauses.
 * 200 once it has run, however it ended; 400 with the same shape and no steps if it does not parse.
 * Other refusals (400, 403, 413, 429, 503) have the admin listener's usual error body.
 *   {"worker": 0, "ms": 105.4,
 *    "status": "ok",        or "unhandled_rejection", "bad_scenario", "limit", "failed"
 *    "error": null,         or what ended it, in words
 *    "error_line": null,    or the line at fault
 *    "lines": [STEP, ...],  the steps of kind "log": the scenario's output
 *    "steps": [STEP, ...],  all steps, in order
 *    "steps_dropped": 0}    steps other than "log" that did not fit
 * STEP is
 *   {"kind": "log",         or "busy", "wait" (asleep in poll), "timer" (fires), "pool" (is done)
 *    "text": "timeout",     the output, or else a phrase such as "fires 5.2 ms late"
 *    "iteration": 1,        0 is the top level and the opening timers pass
 *    "phase": "timers",     "main" for the top level, or a name from ph_phase_name
 *    "ms": 105.2,           since the start
 *    "duration_ms": 0,      of a busy, a wait or a pool job; a timer's lateness
 *    "line": 2,             0 for a wait
 *    "queued_by": 1,        the line whose block this is; 0 for the top level and for a wait
 *    "callback": "setTimeout 100"}   that line's statement, or "" */
#pragma once

#include <phased/admin.h>

struct scenario_service;

enum { SCENARIO_TIME_LIMIT_MS = 10000 };

struct scenario_settings {
    bool allowed;           /* --allow-scenarios */
    const char *root;       /* readFile stays beneath it, or fails if it is NULL; copied */
    uint32_t time_limit_ms; /* 0 means SCENARIO_TIME_LIMIT_MS */
};

/* Adds both routes, before the admin listener starts. Returns 0 or -ENOMEM. */
int scenario_serve(ph_admin *admin, ph_loop *const *loops, size_t count,
                   const struct scenario_settings *settings, struct scenario_service **service);
/* Any thread, such as on reload; for runs from now on. Returns 0, or -ENOMEM with no change. */
int scenario_configure(struct scenario_service *service, const struct scenario_settings *settings);
/* Any thread. Call it before telling the workers to stop: it ends the runs in progress, which keep
 * their loops alive, and refuses new ones. */
void scenario_shutdown(struct scenario_service *service);
/* Once the workers and the admin listener have stopped. Both take NULL. */
void scenario_service_free(struct scenario_service *service);
