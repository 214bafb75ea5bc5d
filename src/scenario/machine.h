/* A run's state, for the files that carry out verbs. */
#pragma once

#include "base/clock.h"
#include "base/ref.h"
#include "loop/meter/meter.h"
#include "loop/promise.h"
#include "scenario/run.h"

/* What a live run may use only so much of. */
enum resource {
    USE_LINES,
    USE_OUTPUT,
    USE_HANDLES,
    USE_CHAIN,
    USE_OPEN_SOCKETS,
    USE_SOCKETS,
    USE_SENT,
    USE_COUNT
};

/* The arg of a callback that has no state of its own. There is one per statement. */
struct site {
    struct run *run;
};

struct variable {
    struct handle *handle;
    ph_promise *promise;
};

struct run {
    ph_loop *loop;
    const struct program *program;
    struct run_options options;
    struct run_result result;
    struct site *sites;
    struct variable *variables;
    struct promise_owner promises;
    struct list handles;
    size_t used[USE_COUNT];
    size_t refs; /* its share of what keeps the loop alive */

    const struct statement *callback; /* the statement that queued what is running */
    const struct statement *current;
    uint64_t started_at, first_iteration;
    uint64_t left_at, waited; /* the clock and the loop's wait, after its last callback */
    uint64_t jitter_left;
    unsigned random;

    struct task cleanup;
    struct task closing; /* queued while a server's handle closes, which counts as being alive */
    bool live, stopped, cancelled_all;

    /* For a live run. */
    struct task start, check, wake;
    ph_hook *watch;
    ph_timer *deadline;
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
    bool active, unreferenced;
};

/* The block that is running. */
struct scope {
    ph_promise *result;  /* what `return` and `throw` settle */
    struct frame *frame; /* of an async block */
    bool left;           /* by `return`, `throw` or `await` */
};

/* run.c */

/* Ends the run, unless it has ended: no more statements run, and it is undone after the drain. */
void run_stop(struct run *run, enum run_status status, uint32_t line, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Returns whether `err` is 0, and otherwise ends the run. */
bool run_check(struct run *run, int err);
/* Returns false once the run has ended, which it does here if it is out of time. */
bool run_continues(struct run *run);
/* Counts it as used; returns false if that ends the run. */
bool run_use(struct run *run, enum resource resource, size_t amount);

/* Returns a zeroed, active handle of `size` bytes, or NULL if the run ends instead. */
void *handle_new(struct run *run, const struct statement *statement, size_t size,
                 const struct handle_ops *ops);
/* Making it inactive may free it. */
void handle_set_active(struct handle *handle, bool active);
void handle_unref(struct handle *handle);

/* execute.c */

/* Begins one of the scenario's callbacks. Returns false if it must do nothing. */
bool enter_callback(struct run *run, const struct statement *queued_by);
/* Runs the statements of `owner`'s block, starting at `first`. */
void execute(struct run *run, const struct statement *owner, const struct statement *first,
             struct scope *scope);
/* Runs a block as the rest of a callback. `result` may be NULL. */
void execute_block(struct run *run, const struct statement *owner, ph_promise *result);
/* enter_callback, then execute_block. */
void call_block(struct run *run, const struct statement *owner, ph_promise *result);
void leave_callback(struct run *run);
void note_step(struct run *run, enum step_kind kind, uint64_t duration, const char *format, ...)
    __attribute__((format(printf, 4, 5)));

/* Returns NULL, and ends the run, if the name is not set. */
struct variable *operand(struct run *run, const struct statement *statement, uint32_t index);
void *handle_operand(struct run *run, const struct statement *statement);
/* Sets the name at that mention, if there is one, taking references of its own. */
void set_variable(struct run *run, uint32_t mention, struct variable value);
void clear_variable(struct variable *variable);

static inline struct site *site_of(struct run *run, const struct statement *statement)
{
    return &run->sites[statement - run->program->statements];
}

static inline const struct statement *site_statement(const struct site *site)
{
    return &site->run->program->statements[site - site->run->sites];
}

static inline uint64_t time_waited(const struct run *run)
{
    return counter_get(&loop_meter(run->loop)->account_ns[ACCOUNT_WAIT]);
}

static inline double in_ms(uint64_t ns)
{
    return (double)ns / NS_PER_MS;
}

typedef void verb_fn(struct run *run, const struct statement *statement, struct scope *scope);

verb_fn verb_set_timer, verb_set_immediate, verb_clear, verb_unref, verb_refresh, verb_queue_tick;
verb_fn verb_promise, verb_settle, verb_react, verb_combine, verb_async, verb_await, verb_leave;
verb_fn verb_pool_job;
verb_fn verb_create_server, verb_connect, verb_on, verb_write, verb_destroy, verb_close;
