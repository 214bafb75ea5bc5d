/* A run's state, for the files that carry out verbs. */
#pragma once

#include "base/clock.h"
#include "base/ref.h"
#include "loop/promise.h"
#include "scenario/run.h"

/* What a run may use only so much of. */
enum resource {
    USE_LINES,
    USE_OUTPUT,
    USE_HANDLES,
    USE_CHAIN,
    USE_OPEN_SOCKETS,
    USE_SOCKETS,
    USE_SENT,
    USE_DEPTH,
    USE_COUNT
};

/* What a run keeps for each statement. */
struct origin {
    struct run *run;
    uint32_t calls;       /* of a function */
    uint32_t rejected_by; /* the line that last rejected a promise made here */
    char name[1];         /* of the promises made here, so that a name leads back to its origin */
};

struct variable {
    struct handle *handle;
    ph_promise *promise;
    struct origin *made_at; /* for a promise */
};

/* One callback's wait in a queue, from when it is queued until it runs or is cancelled. */
struct entry {
    struct list node;
    uint64_t id; /* 0 while it is in no queue */
    const struct statement *statement;
    enum place place;
    uint64_t due;      /* by the clock, for a timer */
    uint64_t ideal_ms; /* when it would be ready on a machine that takes no time; see races.c */
    uint32_t queued_by, point;
    bool internal;
};

/* execute.c's and record.c's view of what is running. */
struct position {
    const struct statement *callback; /* the statement whose block it is */
    const struct statement *current;
    const char *phase, *interrupted;
    bool in_callback, in_drain;
};

struct record {
    struct list entries;
    uint64_t last_id, steps;
    uint64_t left_at, waited; /* the clock and the loop's wait, after the last callback */
    uint64_t phase_iteration;
};

struct races {
    uint64_t ideal_ms, jitter_left;
    uint64_t settled_at[CLOSE_CALLS_MAX]; /* a close call is dropped once ideal_ms reaches this */
    uint32_t points;
    unsigned random;
    bool queues_changed;
};

struct run {
    ph_loop *loop;
    const struct program *program;
    const struct loop_model *model;
    void *model_state;
    struct run_options options;
    struct run_result result;
    struct origin *origins;
    struct variable *variables;
    struct promise_owner promises;
    struct list hops; /* that promises have just queued, and ticks.c has yet to take over */
    struct list handles, jobs;
    size_t used[USE_COUNT];
    size_t refs; /* what keeps its loop alive */
    uint64_t started_at, first_iteration;

    struct position at;
    struct record record;
    struct races races;

    struct task start, check, wake, cleanup;
    struct task closing; /* queued while a handle closes, which counts as being alive */
    ph_hook *watch;
    ph_timer *deadline;
    bool live, stopped, cancelled_all;
};

struct handle_ops {
    /* Stops it, at once if it can. It must then become inactive without the scenario's help. */
    void (*cancel)(struct handle *handle);
    /* Optional: before it is freed. */
    void (*finalize)(struct handle *handle);
};

/* The first member of a timer, socket and so on. It lives while it is active, named or held. */
struct handle {
    struct ref ref;
    struct list node;
    const struct handle_ops *ops;
    struct run *run;
    const struct statement *statement;
    struct entry entry;
    bool active, unreferenced;
};

/* The block that is running. */
struct scope {
    const struct statement *owner;
    ph_promise *result;  /* what `return` and `throw` settle */
    struct frame *frame; /* of an async block */
    uint32_t *rounds;    /* there: what each `repeat` around an `await` has left, outermost first */
    bool left;           /* by `return`, `throw` or `await` */
};

/* run.c */

/* Ends the run, unless it has ended: no more statements run, and it is undone after the drain. */
void run_stop(struct run *run, enum run_status status, uint32_t line, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Returns whether `err` is 0, and otherwise ends the run. */
bool run_check(struct run *run, int err);
/* Whether run_continues would return false. */
bool run_must_end(const struct run *run);
/* Ends the run if nothing keeps it alive. Returns whether it goes on. */
bool run_test_liveness(struct run *run);
/* Counts it as used; returns false if that ends the run. */
bool run_use(struct run *run, enum resource resource, size_t amount);

/* Returns a zeroed, active handle of `size` bytes, or NULL if the run ends instead. */
void *handle_new(struct run *run, const struct statement *statement, size_t size,
                 const struct handle_ops *ops);
/* Making it inactive may free it. */
void handle_set_active(struct handle *handle, bool active);
void handle_unref(struct handle *handle);

/* record.c. Once the run has ended, these do nothing. */

/* The entry must be in no queue. It will be ready in `delay_ms`; a timer also gives `due`. */
void entry_queue(struct run *run, struct entry *entry, enum place place,
                 const struct statement *statement, uint32_t delay_ms, uint64_t due);
void entry_move(struct run *run, struct entry *entry, enum place place);
/* Harmless if it is in no queue. */
void entry_cancel(struct run *run, struct entry *entry);
/* Begins the callback of a queued entry. Returns false if it must do nothing. */
bool enter_callback(struct run *run, struct entry *entry);
void leave_callback(struct run *run);
/* Says that the loop has come to this phase of the run's, before a step outside any callback. */
void record_phase(struct run *run, const char *phase);
void record_start(struct run *run);
void record_end(struct run *run);
void record_log(struct run *run, struct span text);
void record_statement(struct run *run);
void note_step(struct run *run, enum step_kind kind, uint64_t duration, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* execute.c */

/* Runs the statements of `owner`'s block, starting at `first`. */
void execute(struct run *run, const struct statement *owner, const struct statement *first,
             struct scope *scope);
/* Runs the rest of an async block, after `await`. */
void execute_after(struct run *run, const struct statement *await, struct scope *scope);
/* Runs a whole block. `result` may be NULL. */
void execute_block(struct run *run, const struct statement *owner, ph_promise *result);
/* Runs the block of a queued entry's statement as a callback. */
void run_entry(struct run *run, struct entry *entry);
/* Computes for that long, or until the run must end. Returns the time that it was short by. */
uint64_t spin(const struct run *run, uint64_t duration);

/* Returns NULL, and ends the run, if the name is not set. */
struct variable *operand(struct run *run, const struct statement *statement, uint32_t index);
void *handle_operand(struct run *run, const struct statement *statement);
/* Sets the name at that mention, if there is one, taking references of its own. */
void set_variable(struct run *run, uint32_t mention, struct variable value);
void clear_variable(struct variable *variable);

/* ticks.c: gives each hop that promises have queued an entry, and its place on the loop. */
void queue_hops(struct run *run);

/* jobs.c: moves the entries of jobs that have finished to poll. */
void notice_finished_jobs(struct run *run);

static inline struct origin *origin_of(struct run *run, const struct statement *statement)
{
    return &run->origins[statement - run->program->statements];
}

static inline struct origin *origin_named(const char *name)
{
    return container_of(name, struct origin, name);
}

static inline const struct statement *origin_statement(const struct origin *origin)
{
    return &origin->run->program->statements[origin - origin->run->origins];
}

static inline double in_ms(uint64_t ns)
{
    return (double)ns / NS_PER_MS;
}

typedef void verb_fn(struct run *run, const struct statement *statement, struct scope *scope);

verb_fn verb_schedule, verb_clear, verb_unref, verb_refresh, verb_queue_tick;
verb_fn verb_promise, verb_settle, verb_react, verb_combine, verb_async, verb_await, verb_leave;
verb_fn verb_pool_job;
verb_fn verb_create_server, verb_connect, verb_on, verb_write, verb_destroy, verb_close;
