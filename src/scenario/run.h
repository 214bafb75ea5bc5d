/* Runs a program on a loop, and reports each step. */
#pragma once

#include "scenario/program.h"

#include <phased/loop.h>
#include <stdatomic.h>

enum step_kind { STEP_LOG, STEP_BUSY, STEP_WAIT, STEP_TIMER, STEP_POOL, STEP_KIND_COUNT };

enum { STEP_NOTE_SIZE = 128 }; /* holds the text of any step but a log, and a NUL */

/* live.h explains the fields. Only a log's text, and `callback`, last as long as the program. */
struct step {
    enum step_kind kind;
    struct span text, callback;
    const char *phase;
    uint64_t iteration, at, duration;
    uint32_t line, queued_by;
};

enum run_status {
    RUN_OK,
    RUN_UNHANDLED_REJECTION,
    RUN_BAD_SCENARIO,
    RUN_LIMIT,
    RUN_FAILED, /* the system refused something, or the run was cancelled */
    RUN_STATUS_COUNT
};

struct run_result {
    enum run_status status;
    struct scenario_error error;
    uint64_t duration;
};

struct run_options {
    const char *directory; /* where readFile starts */
    /* Not 0: pause at random around some callbacks, as a busy machine would, to bring out races. */
    uint32_t jitter_seed;
    /* Returns 0, or a negative errno that ends the run. */
    int (*on_step)(const struct step *step, void *arg);
    void *arg;

    /* For a live run only. */
    uint32_t time_limit_ms;
    const atomic_bool *cancelled; /* seen while the run holds the loop; see also run_cancel */
    void (*on_done)(const struct run_result *result, void *arg);
};

/* Runs on a new loop, with Node's four pool threads and no limits, until that loop ends. */
void run_alone(const struct program *program, const struct run_options *options,
               struct run_result *result);

/* Runs among a loop's other work, within limits, from just before its next timers phase. on_done
 * comes once nothing of the run is left; the program and the options' pointers must live until
 * then. Returns NULL without memory. */
struct run *run_live(ph_loop *loop, const struct program *program,
                     const struct run_options *options);
/* On the loop's thread, before on_done. */
void run_cancel(struct run *run);
