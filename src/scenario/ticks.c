/* Ticks and microtasks. A run's promises queue their hops on a list of the run's own. From there
 * each goes to the loop's microtask queue, with an entry, before anything else can be queued. */
#include "scenario/machine.h"

#include <errno.h>
#include <stdlib.h>

struct call {
    struct task task;
    struct entry entry;
    struct run *run;
    struct task *hop; /* or NULL, to run the statement's block */
};

/* For metrics and stalls. */
static const char *const task_names[VERB_COUNT] = {
    [VERB_NEXT_TICK] = "scenario nextTick",
    [VERB_QUEUE_MICROTASK] = "scenario queueMicrotask",
    [VERB_THEN] = "scenario then",
    [VERB_CATCH] = "scenario catch",
    [VERB_FINALLY] = "scenario finally",
    [VERB_AWAIT] = "scenario await",
    [VERB_ALL] = "scenario all",
    [VERB_RACE] = "scenario race",
};

/* Once the run has ended a hop is left alone: its promise is freed with all the others. */
static void run_call(struct task *task)
{
    struct call *call = container_of(task, struct call, task);
    struct run *run = call->run;
    if (!call->hop) {
        run->used[USE_HANDLES]--;
        run_entry(run, &call->entry);
    } else if (enter_callback(run, &call->entry)) {
        call->hop->run(call->hop);
        run->at.current = call->entry.statement;
        queue_hops(run);
        leave_callback(run);
    }
    free(call);
}

static void queue_call(struct run *run, const struct statement *statement, struct task *hop)
{
    struct call *call = malloc(sizeof *call);
    if (!call) {
        run_check(run, -ENOMEM);
        return;
    }
    *call = (struct call){
        .run = run, .hop = hop, .entry.internal = hop && !promise_hop_calls_back(hop)};
    const char *name = task_names[statement->verb];
    task_init(&call->task, name ? name : "scenario promise", run_call);
    bool is_tick = statement->verb == VERB_NEXT_TICK;
    task_queue(run->loop, is_tick ? QUEUE_TICK : QUEUE_MICROTASK, &call->task);
    entry_queue(run, &call->entry, is_tick ? IN_TICKS : IN_MICROTASKS, statement, 0, 0);
}

void queue_hops(struct run *run)
{
    for (struct list *node; !run->stopped && (node = list_shift(&run->hops));) {
        struct task *hop = container_of(node, struct task, node);
        queue_call(run, origin_statement(origin_named(hop->name)), hop);
    }
}

void verb_queue_tick(struct run *run, const struct statement *statement, struct scope *scope)
{
    (void)scope;
    if (run_use(run, USE_HANDLES, 1))
        queue_call(run, statement, NULL);
}
