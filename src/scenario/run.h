/* Runs a program on a loop, and reports each step. */
#pragma once

#include "scenario/program.h"

#include <phased/loop.h>
#include <stdatomic.h>

/* docs/scenarios.md describes each kind, as an event. */
enum step_kind {
    STEP_LOG,
    STEP_BUSY,
    STEP_WAIT,
    STEP_TIMER,
    STEP_POOL,
    STEP_STATEMENT,
    STEP_RENDER,
    STEP_REJECTION,
    STEP_PAUSE,
    /* These have an entry. */
    STEP_QUEUED,
    STEP_MOVED,
    STEP_RUN,
    STEP_CANCELLED,
    STEP_WAITING,
    STEP_KIND_COUNT
};

/* Where a callback waits. */
enum place {
    IN_TIMERS,
    IN_POOL,
    IN_POLL,
    IN_IMMEDIATES,
    IN_CLOSE,
    IN_TASKS,
    IN_FRAMES,
    IN_TICKS,
    IN_MICROTASKS,
    PLACE_COUNT
};

enum { STEP_NOTE_SIZE = 128 }; /* holds the text of any step but a log, and a NUL */

/* Times count from the start of the run. Only the text of a log, `callback` and `label` last as
 * long as the program. */
struct step {
    enum step_kind kind;
    struct span text, callback;
    const char *phase;
    const char *interrupts; /* the phase that a tick or microtask runs in, or NULL */
    uint64_t iteration, at, duration;
    uint32_t line, queued_by;
    struct step_entry {
        uint64_t id, due; /* `due` is 0 but for a timer */
        enum place place;
        struct span label;
        uint32_t line, queued_by;
        bool internal; /* a promise's hop that runs no block */
    } entry;
};

enum run_status {
    RUN_OK,
    RUN_UNHANDLED_REJECTION,
    RUN_BAD_SCENARIO,
    RUN_LIMIT,
    RUN_FAILED, /* the system refused something, or the daemon is stopping */
    RUN_STOPPED,
    RUN_STATUS_COUNT
};

enum { CLOSE_CALLS_MAX = 16 };

/* The points of a run at which a small delay might have changed its order. See races.c. */
struct close_calls {
    uint32_t points[CLOSE_CALLS_MAX];
    size_t count;
};

struct run_result {
    enum run_status status;
    struct scenario_error error;
    uint32_t end_line;   /* error.line, or that of an unhandled rejection */
    const char *setting; /* the time limit's name, if that ended the run */
    uint64_t duration, output_hash;
    struct close_calls close_calls;
};

struct run_options {
    enum model model;
    const char *directory; /* where readFile starts */
    /* Not 0: pause at random around some callbacks, as a busy machine would, to bring out races. */
    uint32_t jitter_seed;
    /* A run that looks for another order, with a delay at one of the close calls, or at none. */
    bool is_trial;
    uint32_t delay_at;
    uint32_t time_limit_ms; /* 0 for none */
    const char *time_limit_name;
    /* Returns 0, or a negative errno that ends the run. */
    int (*on_step)(const struct step *step, void *arg);
    void *arg;

    /* For a live run only. */
    const _Atomic enum run_status
        *cancelled; /* anything but RUN_OK ends the run, with that status */
    void (*on_done)(const struct run_result *result, void *arg);
};

/* For both, program_check_model must have passed. */

/* Runs on a new loop, with Node's four pool threads, until nothing keeps it alive. */
void run_alone(const struct program *program, const struct run_options *options,
               struct run_result *result);

/* Runs among a loop's other work, within limits, from just before its next timers phase. on_done
 * comes once nothing of the run is left; the program and the options' pointers must live until
 * then. Returns NULL without memory. */
struct run *run_live(ph_loop *loop, const struct program *program,
                     const struct run_options *options);
/* Returns false once the run has ended, which it does here if it is out of time or cancelled. A
 * run that waits does not look at `cancelled` by itself. On the loop's thread, before on_done. */
bool run_continues(struct run *run);
